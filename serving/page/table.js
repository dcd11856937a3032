// Takes a CSV file or a workbook, previews it, and downloads it with the task's answers.
import { readBlob, readJson, send, taskPath, toJson } from "./client.js";
import { button, fill, h, note } from "./dom.js";
import { counted, number } from "./format.js";
import { statusLine } from "./status.js";

const SUFFIXES = [".csv", ".tsv", ".xlsx", ".xlsm"];
const ENCODINGS = [
  ["utf-8", "Unicode (UTF-8)"],
  ["cp1252", "Western European (Windows)"],
  ["cp1250", "Central European (Windows)"],
  ["cp1251", "Cyrillic (Windows)"],
  ["gb18030", "Simplified Chinese (GB18030)"],
  ["cp950", "Traditional Chinese (Big5)"],
  ["cp932", "Japanese (Shift JIS)"],
  ["cp949", "Korean (Windows)"],
];
const DOWNLOAD_MS = 60_000; // how long the browser has to start saving a file

function previewTable({ columns, input_columns, first_rows }) {
  const cells = (tag, texts) => texts.map((text, index) => h(tag, { class: input_columns.includes(columns[index]) && "read", dir: "auto" }, text));
  const table = h("table", {}, h("tr", {}, cells("th", columns)), first_rows.map((row) => h("tr", {}, cells("td", row))));
  return h("div", { class: "preview", tabindex: 0, role: "group", "aria-label": "The first rows" }, table);
}

function save(blob, name) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_MS);
}

// `width` is how many columns one input takes. `getOptions` gives false if an option is invalid.
export function tableSection(model, task, width, getOptions) {
  const path = `${taskPath(model, task)}/table`;
  const limits = model.table_limits;
  const mostSize = `${limits.file_bytes / 2 ** 20} MiB`;
  const status = statusLine(task);
  const picker = h("input", { type: "file", accept: SUFFIXES.join(), hidden: true, onchange: () => open([...picker.files]) });
  const columns = Array.from({ length: width }, () => h("select", { onchange: preview }));
  const header = h("input", { type: "checkbox", onchange: reread });
  const encoding = h("select", { onchange: reread }, ENCODINGS.map(([value, name]) => h("option", { value }, name)));
  const encodingField = h("label", { class: "field" }, "Encoding", encoding);
  const download = button("Download with answers", answer, { class: "primary" });
  const [rows, notes] = [h("div"), h("div")];
  const settings = h(
    "div",
    { class: "table-settings", hidden: true },
    columns.map((select, index) => h("label", { class: "field" }, index ? "Second column to read" : "Column to read", select)),
    encodingField,
    h("div", { class: "option boolean" }, h("label", { class: "field" }, "The table has a header row", header)),
    download,
  );
  let file;

  function formData() {
    const body = new FormData();
    body.set("file", file);
    body.set("header", header.checked);
    body.set("encoding", encoding.value);
    if (columns.every(({ value }) => value)) for (const { value } of columns) body.append("column", value);
    return body;
  }

  function forgetPreview() {
    download.disabled = true;
    fill(rows);
    fill(notes);
  }

  function preview() {
    forgetPreview();
    status.run(`Reading ${file.name}…`, async (signal) => {
      const table = await readJson(await send(`${path}/preview`, formData(), signal));
      signal.throwIfAborted();
      columns.forEach((select, index) => {
        const chosen = table.input_columns[index] ?? select.value;
        const choices = table.columns.filter(Boolean).map((name) => h("option", { value: name, selected: name === chosen }, name));
        fill(select, h("option", { value: "", disabled: true, selected: !chosen }, "Choose…"), choices);
      });
      fill(rows, previewTable(table));
      fill(notes, table.notes.map((each) => note(each)));
      download.disabled = !table.input_columns.length;
      return `${file.name} has ${counted(table.rows, "row")}.${download.disabled ? " Choose what to read." : ""}`;
    });
  }

  // Another header or encoding gives other column names.
  function reread() {
    columns.forEach((select) => fill(select));
    preview();
  }

  function answer() {
    const options = getOptions();
    if (!options) return;
    const body = formData();
    body.set("options", toJson(options));
    status.run(`Answering ${file.name}…`, async (signal) => {
      const reply = await send(path, body, signal);
      const [blob, name] = [await readBlob(reply), file.name.replace(/\.\w+$/, "-answers$&")];
      signal.throwIfAborted();
      save(blob, name);
      fill(notes, JSON.parse(reply.headers.get("Zoo-Notes") ?? "[]").map((each) => note(each)));
      return `Downloaded ${name}.${options.seed == null ? "" : ` Drawn with seed ${options.seed}.`}`;
    });
  }

  function refusal([{ name, size }, ...others]) {
    if (others.length) return "Give one file at a time.";
    if (!SUFFIXES.some((suffix) => name.toLowerCase().endsWith(suffix))) return `${name} is not a table. Save it as .csv or .xlsx.`;
    return size > limits.file_bytes && `${name} is over this server's limit of ${mostSize}. Split it.`;
  }

  function open(files) {
    if (!files.length) return;
    picker.value = ""; // so that the same file can be chosen again after an edit
    forgetPreview();
    settings.hidden = true;
    node.scrollIntoView();
    const refused = refusal(files);
    if (refused) return status.say(refused, "error");
    const { name } = files[0];
    status.run(`Reading ${name}…`, async (signal) => {
      // The browser would refuse to send the file itself once it has changed on disk.
      const bytes = await files[0].arrayBuffer();
      signal.throwIfAborted();
      file = new File([bytes], name);
      header.checked = true;
      encoding.selectedIndex = 0;
      encodingField.hidden = /\.xls.$/i.test(name);
      settings.hidden = false;
      reread();
    });
  }

  const invitation = note(
    `Drop a CSV or Excel file on this page to get it back with the answers of “${task.name}” as new columns. `,
    `The options above apply. This server takes up to ${number(limits.rows)} rows and ${mostSize}, and keeps no copy.`,
    "max_new_tokens" in task.options ? " The higher “Max new tokens” is, the fewer rows it takes." : "",
  );
  const heading = h("div", { class: "table-heading" }, h("div", {}, h("h3", {}, "Answer a table"), invitation), button("Choose a file", () => picker.click()));
  const node = h("section", { class: "stack table", "aria-label": "Table" }, heading, picker, status.node, settings, rows, notes);
  return { node, open };
}
