// Shows a result's JSON or a request's curl command in a collapsed section, with a Copy button.
import { button, fill, h, note } from "./dom.js";
import { number } from "./format.js";

const MOST_SHOWN = 20_000; // characters: a browser takes seconds to lay out megabytes
const CONFIRMATION_MS = 2000;

// Each key gets one line, because a vector would otherwise take hundreds.
export function readableJson(result) {
  const lines = Object.entries(result).map(([key, value]) => `  ${JSON.stringify(key)}: ${JSON.stringify(value)}`);
  return `{\n${lines.join(",\n")}\n}`;
}

async function copyText(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  // Over plain HTTP, browsers offer that API only on localhost.
  const write = (event) => (event.clipboardData.setData("text/plain", text), event.preventDefault());
  document.addEventListener("copy", write);
  const copied = document.execCommand("copy");
  document.removeEventListener("copy", write);
  if (!copied) throw new Error("The browser refused to copy.");
}

// `getText` is called only when the text is needed.
export function source(name, getText) {
  const label = `Copy ${name}`;
  const body = h("div");
  let timer;

  async function copy() {
    copyButton.textContent = await copyText(getText()).then(() => "Copied", () => "Could not copy");
    clearTimeout(timer);
    timer = setTimeout(() => (copyButton.textContent = label), CONFIRMATION_MS);
  }

  function refresh() {
    const text = details.open && !node.hidden ? getText() : "";
    const cut = text.length > MOST_SHOWN && note(`These are the first ${number(MOST_SHOWN)} characters. A copy has all ${number(text.length)}.`);
    fill(body, text && [h("pre", { tabindex: 0 }, text.slice(0, MOST_SHOWN)), cut]);
  }

  const copyButton = button(label, copy, { class: "small", "aria-live": "polite" });
  const details = h("details", { ontoggle: refresh }, h("summary", {}, name), body);
  const node = h("div", { class: "source", role: "group", "aria-label": name, hidden: true }, details, copyButton);
  return { node, show: (visible) => ((node.hidden = !visible), refresh()) };
}
