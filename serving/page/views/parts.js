// The pieces that several views share.
import { append, button, h } from "../dom.js";
import { number, percent } from "../format.js";

export const verdict = (main, ...rest) => h("p", { class: "verdict" }, h("strong", { dir: "auto" }, main), " ", rest);

// One row of a list with the class "bars".
export function bar(name, share, { muted = false } = {}) {
  const track = h("span", { class: "track" }, h("i", { "--share": share }));
  return h("li", { class: muted && "muted" }, h("span", { dir: "auto" }, name), track, h("span", {}, percent(share)));
}

// Renders the first `size` items into `container`, and returns a button that adds further ones.
// Rendering all the words of a long text at once would freeze the page.
export function paged(container, items, render, { size, nouns }) {
  let shown = 0;
  const count = h("span");
  const more = h("p", { class: "note" }, count, button("Show more", extend, { class: "small" }));
  function extend() {
    append(container, items.slice(shown, shown + size).map((item, index) => render(item, shown + index)));
    shown = Math.min(shown + size, items.length);
    count.textContent = `These are the first ${number(shown)} of ${number(items.length)} ${nouns}. `;
    more.hidden = shown === items.length;
  }
  extend();
  return more;
}

// Shows the `data-figure` of the element in `container` that is pointed at, tapped or reached with
// the arrow keys. The container is one stop for the Tab key, however many figures it has.
export function withReadout(container, noun) {
  const readout = h("p", { class: "note readout", "aria-live": "polite" }, `For a ${noun}'s figures, point at it, tap it or use the arrow keys.`);
  let current;

  function choose(element) {
    if (!element) return;
    current?.classList.remove("current");
    current = element;
    current.classList.add("current");
    readout.textContent = current.dataset.figure;
  }

  function onKey(event) {
    const all = [...container.querySelectorAll("[data-figure]")];
    const at = all.indexOf(current);
    const to = { ArrowRight: at + 1, ArrowLeft: Math.max(at - 1, 0), Home: 0, End: all.length - 1 }[event.key];
    if (to === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    choose(all[to]);
    current?.scrollIntoView({ block: "nearest" });
  }

  Object.assign(container, { tabIndex: 0, role: "group", ariaLabel: `The ${noun}s` });
  container.addEventListener("keydown", onKey);
  for (const type of ["pointermove", "click"]) container.addEventListener(type, ({ target }) => choose(target.closest("[data-figure]")));
  return [container, readout];
}
