// Creates an element.
// Every string becomes a text node or an attribute, so markup in one stays text.
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return append(element, children);
}

// Appends nested lists of children, and skips those that a condition has left out.
export function append(element, ...children) {
  for (const child of children.flat(Infinity)) if (child !== false && child != null) element.append(child);
  return element;
}

export function fill(element, ...children) {
  element.replaceChildren();
  return append(element, children);
}

let ids = 0;
export const uniqueId = () => `id-${ids++}`;

export const button = (label, onclick, attributes) => h("button", { type: "button", onclick, ...attributes }, label);

export const note = (...words) => h("p", { class: "note" }, words);

// Cards and descriptions are Markdown, of which only `code` spans are rendered.
export const prose = (text) => text.split("`").map((part, index) => (index % 2 ? h("code", {}, part) : part));
