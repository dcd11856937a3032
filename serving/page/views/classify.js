// The view of `classify`: one label, several, none, or a regressor's value.
import { h, note } from "../dom.js";
import { bar, paged, verdict } from "./parts.js";

const IN_SCOPE = 0.5; // under this, the model abstains if it is asked to
const UNREADABLE = "The text has nothing that the model can read.";
const PAGE = { size: 8, nouns: "labels" };

function scopeNote(inScope, answered) {
  const figure = `In scope: ${Math.floor(100 * inScope)}%.`;
  if (inScope >= IN_SCOPE && !answered) return note(`${figure} No label is probable enough.`);
  if (inScope >= IN_SCOPE) return note(`${figure} The model is confident that the text fits its labels.`);
  const consequence = answered ? "so do not rely on the answer" : "so it gives no label";
  return h("p", { class: "note warning" }, `${figure} The model doubts that the text fits any of its labels, ${consequence}.`);
}

export function classify({ label, labels, probabilities, in_scope, value }) {
  if (value === null) return [verdict("No value"), note(UNREADABLE)];
  if (!probabilities) return verdict(value.toLocaleString("en", { maximumSignificantDigits: 6 }), "is the predicted value");
  const chosen = labels ?? (label === null ? [] : [label]);
  if (in_scope === 0 && !chosen.length) return [verdict("No label"), note(UNREADABLE)];
  const ranked = Object.entries(probabilities).sort((a, b) => b[1] - a[1]);
  const list = h("ul", { class: "bars" });
  return [
    verdict(chosen.join(", ") || "No label", chosen.length > 1 && `${chosen.length} labels`),
    scopeNote(in_scope, chosen.length > 0),
    list,
    paged(list, ranked, ([name, share]) => bar(name, share, { muted: !chosen.includes(name) }), PAGE),
    labels ? note("A text can have several labels or none, so each has a probability of its own.") : null,
  ];
}
