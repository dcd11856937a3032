// Renders each task's result. A task without a view of its own shows its JSON.
import { h, percent } from "./dom.js";

const MOST_SURPRISE = 12; // nats, at which the shade is full

const note = (...words) => h("p", { class: "note" }, words);
const verdict = (main, ...rest) => h("p", { class: "verdict" }, h("strong", {}, main), " ", rest);

function bars(shares) {
  const rows = shares.map(([name, share]) =>
    h("li", {}, h("span", {}, name), h("span", { class: "track" }, h("i", { "--share": share })), h("span", {}, percent(share))),
  );
  return h("ul", { class: "bars" }, rows);
}

function segment({ words }) {
  return [h("ul", { class: "chips", lang: "zh" }, words.map((word) => h("li", {}, word))), note(`${words.length} words`)];
}

function generate({ texts, scores = [] }, prompt) {
  return texts.map((text, index) =>
    h(
      "div",
      { class: "written" },
      h("p", { class: "prompt" }, prompt),
      h("p", { class: "text", dir: "auto" }, text),
      index in scores && note(`score ${scores[index].toFixed(2)}`),
    ),
  );
}

function score({ tokens, log_probs, perplexity }, text) {
  if (!tokens.length) return note("There is nothing to score.");
  // Some models' tokens carry their own spaces, and others' are bare words.
  const gap = tokens.join("") === text ? "" : " ";
  const shaded = tokens.map((token, index) => {
    const title = `probability ${Math.exp(log_probs[index]).toPrecision(2)}`;
    return [h("mark", { title, "--surprise": Math.min(-log_probs[index] / MOST_SURPRISE, 1) }, token), gap];
  });
  const worst = log_probs.reduce((at, each, index) => (each < log_probs[at] ? index : at), 0);
  return [
    verdict(perplexity.toFixed(1), "perplexity"),
    h("p", { class: "tokens", dir: "auto" }, shaded),
    h("p", { class: "note" }, "expected", h("span", { class: "scale" }), "surprising"),
    note(`Least expected: “${tokens[worst].trim()}”, at ${Math.exp(log_probs[worst]).toPrecision(2)}.`),
  ];
}

function turns({ words = [], shift_probs, turn_lengths = [], finished_prob, wait_seconds, threshold }) {
  const word = (index) =>
    h(
      "li",
      { class: shift_probs[index] >= threshold ? "over" : "", title: percent(shift_probs[index]) },
      h("span", { class: "column", role: "img", "aria-label": percent(shift_probs[index]) }, h("i", { "--share": shift_probs[index] })),
      words[index],
    );
  let next = 0;
  const lines = turn_lengths.map((length) => h("ol", { class: "turn" }, Array.from({ length }, () => word(next++))));
  return [
    verdict(finished_prob >= 0.5 ? "Finished" : "Still speaking", `${percent(finished_prob)} chance that a pause here ends the turn`),
    note(`Answer after ${wait_seconds.toFixed(1)} s of silence.`),
    h("div", { class: "dialog", "--threshold": threshold }, lines),
    note(`A bar is the chance that the turn ends after its word, with or without a pause. The dashed line is the threshold, ${percent(threshold)}.`),
  ];
}

function project({ words_left, continuations }) {
  const shares = Object.entries(words_left).filter(([, share]) => share);
  const examples = [...new Set(continuations)].filter(Boolean).slice(0, 5);
  return [
    bars(shares.map(([count, share]) => [`${count} more word${count === "1" ? "" : "s"}`, share])),
    examples.map((text) => note(`… ${text}`)),
  ];
}

function classify({ label, labels, probabilities, in_scope, value }) {
  if (!probabilities) return verdict(value.toPrecision(4));
  if (in_scope === 0) return [verdict("No label"), note("The text has nothing that the model can read.")];
  const scope = in_scope < 0.5 ? "This is unlike the texts that the model learnt from" : "This is like the texts that the model learnt from";
  return [
    verdict((labels ? labels.join(", ") : label) || "No label"),
    note(`${scope}: in scope ${Math.floor(100 * in_scope)}%.`),
    bars(Object.entries(probabilities).sort((a, b) => b[1] - a[1])),
  ];
}

function embed({ embedding, tokens }) {
  const strip = (vector) => {
    const typical = 2.5 * vector.map(Math.abs).sort((a, b) => a - b)[vector.length >> 1] || 1;
    const cell = (x) => h("i", { class: x < 0 ? "minus" : "", title: x.toFixed(3), "--share": Math.min(Math.abs(x) / typical, 1) });
    return h("div", { class: "vector", role: "img", "aria-label": `${vector.length} numbers` }, vector.map(cell));
  };
  if (!tokens) return [strip(embedding), note(`${embedding.length} numbers: green above zero, orange below.`)];
  const shown = tokens.slice(0, 20).map((token, index) => [note(token), strip(embedding[index])]);
  return [shown, tokens.length > shown.length && note(`The first ${shown.length} of ${tokens.length} tokens.`)];
}

const VIEWS = new Map(Object.entries({ segment, generate, score, turns, project, classify, embed }));

// These tasks are fast enough to run as the user types.
export const LIVE = ["segment", "turns", "classify"];

export function view(task, result, input) {
  const shown = VIEWS.get(task)?.(result, input) ?? h("pre", {}, JSON.stringify(result, null, 2));
  const cut = result.tokens_cut && note(`${result.tokens_cut} tokens in the middle were left out, to fit the model.`);
  return h("div", { class: "stack" }, shown, cut || null);
}
