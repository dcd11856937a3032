// The views of `turns` and `project`.
import { h, note } from "../dom.js";
import { counted, number, percent } from "../format.js";
import { bar, paged, verdict, withReadout } from "./parts.js";

const FINISHED_FROM = 0.5;
const MOST_WORDS = 1000;
const CONTINUATIONS = { size: 5, nouns: "different continuations" };

// The last words matter most, so a long dialog loses its start, and the box is scrolled to its end.
function dialog({ words, shift_probs, shift_soon, turn_lengths, threshold }) {
  const word = (index) => {
    const figure = `After “${words[index]}”: ${percent(shift_probs[index])} that the turn ends here, and ${percent(shift_soon[index])} that it ends soon.`;
    const column = h("span", { class: "column" }, h("i", { "--share": shift_probs[index] }));
    return h("li", { class: shift_probs[index] >= threshold && "over", "data-figure": figure }, column, words[index]);
  };
  const first = Math.max(words.length - MOST_WORDS, 0);
  let end = 0;
  const lines = turn_lengths.map((length, turn) => {
    const start = Math.max(end, first);
    end += length;
    return end > start && h("ol", { class: `turn speaker-${turn % 2}` }, Array.from({ length: end - start }, (_, index) => word(start + index)));
  });
  return [
    withReadout(h("div", { class: "dialog", "--threshold": threshold }, h("div", {}, lines)), "word"),
    first > 0 && note(`These are the last ${number(MOST_WORDS)} of ${number(words.length)} words. The JSON has them all.`),
    note(`A bar is the chance that the turn ends after its word, with or without a pause. The dashed line is the threshold, ${percent(threshold)}.`),
  ];
}

export function turns(result) {
  const { finished_prob, wait_seconds, words } = result;
  return [
    verdict(finished_prob >= FINISHED_FROM ? "Finished" : "Still speaking", `${percent(finished_prob)} chance that a pause here ends the turn`),
    h("p", {}, "An agent should answer after ", h("b", {}, `${wait_seconds.toFixed(1)} s`), " of silence."),
    words ? dialog(result) : null,
  ];
}

export function project({ words_left, continuations, ended }) {
  // The draws that reached the limit are counted under the last key, whatever their length.
  const counts = Object.entries(words_left);
  const [, unended] = ended.every(Boolean) ? [] : counts.pop();
  const label = (count) => (count === "0" ? "Ends here" : counted(Number(count), "more word"));
  const shares = counts.filter(([, share]) => share).map(([count, share]) => bar(label(count), share));
  const texts = continuations.map((text, index) => (ended[index] ? text && `… ${text}` : `… ${text} … (not ended)`));
  const examples = h("div");
  return [
    h("ul", { class: "bars" }, shares, unended ? bar("Not ended", unended, { muted: true }) : null),
    note(`Each bar is a share of ${counted(continuations.length, "drawn continuation")}.`, unended ? " Those that have not ended were cut off at “Max new tokens”." : null),
    examples,
    paged(examples, [...new Set(texts)].filter(Boolean), (text) => h("p", {}, text), CONTINUATIONS),
  ];
}
