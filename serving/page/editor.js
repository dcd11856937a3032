// Builds a task's input fields from the shape of its examples: a text, a dialog or named texts.
import { h } from "./dom.js";
import { titled } from "./format.js";

const VISIBLE = /[^\s\p{Cc}\p{Cf}]/u;
const WORD = /[\p{L}\p{N}]/u;

// A shape converts between an input of the API and the texts of its fields.
// Its `request` asks for what is missing from those texts, if anything is.
function shapeOf(example) {
  if (typeof example === "string") {
    return {
      labels: ["Text"],
      toInput: ([text]) => text,
      toTexts: (text) => [text],
      title: (text) => text,
      request: ([text]) => !VISIBLE.test(text) && "Type some text, or choose an example.",
    };
  }
  if (example.turns) {
    return {
      labels: ["Dialog, with one turn on each line. The last is still being spoken."],
      toInput: ([text]) => ({ turns: text.split("\n") }),
      toTexts: ({ turns }) => [turns.join("\n")],
      title: ({ turns }) => turns.at(-1),
      request: ([text]) => !WORD.test(text) && "Type a dialog with at least one word, or choose an example.",
    };
  }
  const keys = Object.keys(example);
  return {
    labels: keys.map(titled),
    toInput: (texts) => Object.fromEntries(keys.map((key, index) => [key, texts[index]])),
    toTexts: (item) => keys.map((key) => item[key]),
    title: (item) => Object.values(item).join(" / "),
    request: (texts) => !texts.every((text) => VISIBLE.test(text)) && "Type a text in each box, or choose an example.",
  };
}

export function inputEditor(example) {
  const shape = shapeOf(example);
  const areas = shape.labels.map(() => h("textarea", { rows: 3, dir: "auto", spellcheck: "false" }));
  const texts = () => areas.map((area) => area.value);
  return {
    node: h("div", { class: "stack editor" }, areas.map((area, index) => h("label", { class: "field" }, shape.labels[index], area))),
    shape,
    texts,
    setTexts: (values) => areas.forEach((area, index) => (area.value = values[index])),
    input: () => shape.toInput(texts()),
    focus: () => (areas.find((area) => !VISIBLE.test(area.value)) ?? areas[0]).focus(),
  };
}
