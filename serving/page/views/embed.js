// The view of `embed`: a text's vector, or one for each token.
import { h, note } from "../dom.js";
import { number } from "../format.js";
import { paged, verdict, withReadout } from "./parts.js";
import { tokenName } from "./tokens.js";

const PAGE = { size: 4, nouns: "tokens" };
const NUMBERS_SHOWN = 5;

function vectorView(vector) {
  // A few of GPT-2's numbers are huge, so the shades follow the median.
  const typical = 2.5 * vector.map(Math.abs).sort((a, b) => a - b)[vector.length >> 1] || 1;
  const cell = (x, index) =>
    h("i", { class: x < 0 && "minus", "data-figure": `Index ${index}: ${x.toPrecision(4)}`, "--share": Math.min(Math.abs(x) / typical, 1) });
  const first = vector.slice(0, NUMBERS_SHOWN).map((x) => x.toFixed(3));
  return [h("code", {}, `[${first.join(", ")}${vector.length > first.length ? ", …" : ""}]`), h("div", { class: "vector" }, vector.map(cell))];
}

export function embed({ embedding, tokens }) {
  const vectors = h("div", { class: "stack" });
  const ofToken = (token, index) => [note(tokenName(token)), vectorView(embedding[index])];
  const more = tokens ? paged(vectors, tokens, ofToken, PAGE) : paged(vectors, [embedding], vectorView, PAGE);
  return [
    verdict(`${number((tokens ? (embedding[0] ?? []) : embedding).length)} numbers`, tokens ? "for each token" : "for the text"),
    withReadout(vectors, "cell"),
    more,
    note("Green is above zero, and orange below. The JSON has every number."),
  ];
}
