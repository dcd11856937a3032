// Builds a task's fields: the input from the shape of its examples, the options from their schema.
import { h, spaced } from "./dom.js";

// These options are always visible. The others are in a collapsed section.
const PROMINENT = ["user_words", "max_new_tokens", "do_sample", "temperature", "num_beams"];
const SAMPLING = ["temperature", "top_k", "top_p"];

const area = (label, rows) => {
  const input = h("textarea", { rows, dir: "auto", spellcheck: "false" });
  return { input, node: h("label", { class: "field" }, label, input) };
};

export function inputEditor(example) {
  if (typeof example === "string") {
    const { input, node } = area("Text", 3);
    return { node, get: () => input.value, set: (text) => (input.value = text), title: (text) => text };
  }
  if (example.turns) {
    const { input, node } = area("Dialog: a turn a line. The last is still being spoken.", 4);
    return {
      node,
      get: () => ({ turns: input.value.split("\n") }),
      set: ({ turns }) => (input.value = turns.join("\n")),
      title: ({ turns }) => turns.at(-1),
    };
  }
  const fields = Object.keys(example).map((key) => ({ key, ...area(spaced(key), 2) }));
  return {
    node: h("div", { class: "stack" }, fields.map((field) => field.node)),
    get: () => Object.fromEntries(fields.map(({ key, input }) => [key, input.value])),
    set: (item) => fields.forEach(({ key, input }) => (input.value = item[key])),
    title: (item) => Object.values(item).join(" / "),
  };
}

function control(name, schema) {
  const { type, enum: choices, default: initial, description, minimum, maximum } = { ...schema.anyOf?.[0], ...schema };
  let input, get;
  if (type === "boolean") {
    input = h("input", { type: "checkbox", checked: initial });
    get = () => input.checked;
  } else if (choices) {
    input = h("select", {}, choices.map((each) => h("option", { selected: each === initial }, each)));
    get = () => input.value;
  } else if (type === "array") {
    input = h("textarea", { rows: 2, placeholder: "one a line" }, initial.join("\n"));
    get = () => input.value.split("\n").filter(Boolean);
  } else {
    const step = type === "integer" ? 1 : "any";
    input = h("input", { type: "number", value: initial, step, min: minimum, max: maximum });
    get = () => (input.value === "" ? initial : Number(input.value));
  }
  input.name = name;
  const node = h("label", { class: `field option ${type}`, title: description }, spaced(name), input);
  return { name, input, node, get, changed: () => JSON.stringify(get()) !== JSON.stringify(initial) };
}

export function optionsEditor(schemas) {
  const controls = Object.entries(schemas).map(([name, schema]) => control(name, schema));
  const value = (name) => controls.find((each) => each.name === name)?.get();
  const follow = () => {
    for (const { name, input } of controls) {
      if (SAMPLING.includes(name)) input.disabled = value("do_sample") === false;
      if (name === "num_beams") input.disabled = value("do_sample") === true;
    }
  };
  const group = (prominent) => controls.filter(({ name }) => PROMINENT.includes(name) === prominent).map(({ node }) => node);
  const [shown, folded] = [group(true), group(false)];
  const help = h("p", { class: "note help" });
  const explain = ({ target }) => (help.textContent = schemas[target.name]?.description ?? help.textContent);
  const node = h(
    "div",
    { class: "stack", onchange: follow, onfocusin: explain, hidden: !controls.length },
    shown.length > 0 && h("div", { class: "options" }, shown),
    folded.length > 0 && h("details", {}, h("summary", {}, "More options"), h("div", { class: "options" }, folded)),
    help,
  );
  follow();
  const inUse = () => controls.filter((each) => each.changed() && !each.input.disabled);
  return { node, value, get: () => Object.fromEntries(inUse().map(({ name, get }) => [name, get()])) };
}
