// Builds a task's option fields from their JSON Schema.
import { h, prose, uniqueId } from "./dom.js";
import { optionLabel } from "./messages.js";

// These options are always visible, in this order. The others are in a collapsed section.
const PROMINENT = ["pos", "tags", "mode", "user_words", "force", "abstain", "max_new_tokens", "num_beams", "do_sample", "temperature"];
const SAMPLING = ["temperature", "top_k", "top_p", "seed"];
const SEED_RANGE = 1_000_000; // short enough to note down

// Returns an option's input, and the function that reads its value.
function field(name, { type, enum: choices, default: initial, minimum, maximum }) {
  if (type === "boolean") return [h("input", { type: "checkbox", checked: initial }), (input) => input.checked];
  if (choices) return [h("select", {}, choices.map((each) => h("option", { selected: each === initial }, each))), (input) => input.value];
  if (type === "array") {
    const [placeholder, separator] =
      name === "user_words" ? ["Separate words with spaces, commas or line breaks", /[\s,;，、；]+/] : ["One on each line", "\n"];
    return [h("textarea", { rows: 1, placeholder }, initial.join("\n")), (input) => input.value.split(separator).filter(Boolean)];
  }
  if (name === "seed") {
    // A JavaScript number would round a seed of more than 15 digits.
    const attributes = { inputmode: "numeric", pattern: "\\s*\\d*\\s*", title: "A whole number", placeholder: "A new one each time" };
    return [h("input", { ...attributes, value: initial }), (input) => (input.value.trim() ? BigInt(input.value) : null)];
  }
  const attributes = { type: "number", step: type === "integer" ? 1 : "any", min: minimum, max: maximum };
  return [h("input", { ...attributes, value: initial, placeholder: initial }), (input) => (input.value === "" ? initial : Number(input.value))];
}

function control(name, schema) {
  const [input, read] = field(name, { ...schema.anyOf?.[0], ...schema });
  const help = h("small", { id: uniqueId() }, prose(schema.description ?? ""));
  input.name = name;
  input.setAttribute("aria-describedby", help.id);
  const property = input.type === "checkbox" ? "checked" : "value";
  const node = h("div", { class: `option ${schema.type ?? ""}` }, h("label", { class: "field" }, optionLabel(name), input), help);
  return { name, input, node, property, untouched: input[property], value: () => read(input) };
}

// `saved` is the draft that keeps the fields that the user has changed.
export function optionsEditor(schemas, saved) {
  const controls = Object.entries(schemas).map(([name, schema]) => control(name, schema));
  const find = (name) => controls.find((each) => each.name === name);
  const value = (name) => find(name)?.value();
  const changed = () => controls.filter(({ input, property, untouched }) => input[property] !== untouched);

  function update() {
    for (const { name, input } of controls) {
      if (SAMPLING.includes(name)) input.disabled = value("do_sample") === false;
      if (name === "num_beams") input.disabled = value("do_sample") === true;
    }
    saved.set(Object.fromEntries(changed().map(({ name, input, property }) => [name, input[property]])));
  }

  function restore(name, state) {
    const { input, property, untouched } = find(name) ?? {};
    if (!input) return;
    input[property] = state;
    if (input.selectedIndex < 0) input.value = untouched; // a new version may have other choices
  }

  // Returns the options to send. A draw always gets a seed, so that it can be repeated.
  function get() {
    const chosen = Object.fromEntries(changed().filter(({ input }) => !input.disabled).map((each) => [each.name, each.value()]));
    if (value("do_sample") && schemas.num_beams?.default > 1) chosen.num_beams = 1;
    if (find("seed")?.input.disabled === false) chosen.seed = value("seed") ?? BigInt(Math.floor(Math.random() * SEED_RANGE));
    return chosen;
  }

  // Asks for a correction, if a field is invalid.
  function request() {
    const invalid = controls.find(({ input }) => input.validationMessage);
    return invalid && `Check “${optionLabel(invalid.name)}”. ${invalid.input.validationMessage}`;
  }

  for (const [name, state] of Object.entries(saved.get() ?? {})) restore(name, state);
  update();

  const shown = PROMINENT.map(find).filter(Boolean);
  const folded = controls.filter((each) => !shown.includes(each));
  const grid = (group) => h("div", { class: "option-grid" }, group.map(({ node }) => node));
  const open = changed().some((each) => folded.includes(each)); // a restored value must not act unseen
  const more = h("details", { open }, h("summary", {}, shown.length ? "More options" : "Options"), grid(folded));
  const node = h("div", { class: "stack options", oninput: update, hidden: !controls.length }, shown.length > 0 && grid(shown), folded.length > 0 && more);
  // The browser cannot point at an invalid field inside a collapsed section.
  more.addEventListener("invalid", () => (more.open = true), true);

  function keepSeed(seed) {
    find("seed").input.value = seed;
    more.open = true;
    update();
  }

  return { node, get, value, request, keepSeed };
}
