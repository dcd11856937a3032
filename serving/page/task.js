// Builds one task's form, and decides when it runs.
import { button, h, note } from "./dom.js";
import { draft } from "./drafts.js";
import { inputEditor } from "./editor.js";
import { familyOf } from "./families.js";
import { titled } from "./format.js";
import { optionsEditor } from "./options.js";
import { resultPane } from "./result.js";
import { tableSection } from "./table.js";

// These tasks are fast enough to run as the user types, on a text of up to LIVE_CHARACTERS.
const LIVE = ["segment", "turns", "classify"];
const LIVE_CHARACTERS = 20_000;
const TYPING_PAUSE_MS = 120;
const ACTIONS = new Map([["turns", "Check the turn"], ["project", "Project the turn"]]);
const RESULT_IN_VIEW = 200; // pixels

export function taskForm(model, task) {
  const action = ACTIONS.get(task.name) ?? titled(task.name);
  const editor = inputEditor(task.examples[0]);
  const savedTexts = draft(model.name, "input", editor.shape.labels); // shared by the model's tasks
  const offered = Object.entries(task.options).filter(([name]) => !task.unsupported_options.includes(name));
  const options = optionsEditor(Object.fromEntries(offered), draft(model.name, "options", task.name));
  const pane = resultPane(model, task, options);
  const tooLong = h("p", { class: "note", hidden: true }, "This text is too long to be kept across a reload.");
  const mayBeEmpty = task.name === "generate" && familyOf(model).continues;
  let pause;
  let due = true; // whether the present input has yet to be run

  const isLive = () => LIVE.includes(task.name) && editor.texts().join("").length <= LIVE_CHARACTERS;

  // Scrolls `anchor` to the top if the result's start is off screen, as it is on a phone.
  function reveal(anchor) {
    const { top } = pane.node.getBoundingClientRect();
    if (top < 0 || top + RESULT_IN_VIEW > visualViewport.height) anchor.scrollIntoView();
  }

  function requestBody() {
    const chosen = options.get();
    const several = (chosen.num_beams ?? options.value("num_beams")) > 1 || options.value("num_return_sequences") > 1;
    return { inputs: [editor.input()], ...(Object.keys(chosen).length && { options: chosen }), ...(task.streams && !several && { stream: true }) };
  }

  // Runs the task, or asks for input. Returns whether it ran.
  function run(anchor) {
    clearTimeout(pause);
    due = false;
    const request = (!mayBeEmpty && editor.shape.request(editor.texts())) || options.request();
    if (request) {
      pane.outdate(request, { clear: true });
      return false;
    }
    pane.run(requestBody(), { clear: !isLive(), onFailure: ({ transient }) => (due = transient) });
    if (anchor) reveal(anchor);
    return true;
  }

  function outdate(anchor) {
    clearTimeout(pause);
    due = true;
    if (isLive()) {
      pane.outdate("Working…");
      pause = setTimeout(() => run(anchor), TYPING_PAUSE_MS);
    } else {
      pane.outdate(pane.hasAnswer() ? `This answer is out of date. Press “${action}” for a new one.` : `Press “${action}” to see the answer here.`);
    }
  }

  const saveTexts = () => (tooLong.hidden = savedTexts.set(editor.texts()));

  function onEdit({ target }) {
    const typed = editor.node.contains(target);
    if (typed) saveTexts();
    outdate(typed ? editor.node : null);
  }

  function onSubmit(event) {
    event.preventDefault();
    if (!run(pane.node)) editor.focus();
  }

  function tryExample(example) {
    editor.setTexts(editor.shape.toTexts(example));
    saveTexts();
    outdate();
    form.requestSubmit();
  }

  const examples = task.examples.map((each) => button(editor.shape.title(each), () => tryExample(each), { class: "small" }));
  const form = h(
    "form",
    {
      class: "workbench",
      oninput: onEdit,
      onsubmit: onSubmit,
      onkeydown: (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && form.requestSubmit(),
    },
    h(
      "div",
      { class: "stack inputs" },
      editor.node,
      tooLong,
      h("div", { class: "examples", role: "group", "aria-label": "Examples" }, h("span", {}, "Try"), examples),
      h("div", { class: "actions" }, h("button", { class: "primary" }, action), note(task.summary)),
    ),
    pane.node,
    options.node,
  );
  const table = tableSection(model, task, editor.shape.labels.length, () => form.reportValidity() && options.get());

  // Takes up the text that another of the model's tasks may have changed, and runs it if it is due.
  function show(isAvailable) {
    const texts = savedTexts.get();
    const differs = editor.texts().some((text, index) => text !== texts[index]);
    if (differs) editor.setTexts(texts);
    if (differs || (due && isLive() && isAvailable)) outdate();
  }

  editor.setTexts(savedTexts.get() ?? editor.shape.toTexts(task.examples[0]));
  saveTexts();
  if (!isLive()) outdate();
  return { node: h("div", { class: "stack" }, form, table.node), show, outdate, openTable: table.open };
}
