// The view of `score`: the text, shaded by how much each token surprised the model.
import { h, note } from "../dom.js";
import { capitalised, counted, number, percent } from "../format.js";
import { paged, verdict, withReadout } from "./parts.js";
import { tokenName, typedPieces } from "./tokens.js";

const MOST_SURPRISE = 12; // nats, at which the shade is full
const PAGE = { size: 1000, nouns: "tokens" };

function chance(logProb) {
  if (logProb > Math.log(0.01)) return percent(Math.exp(logProb));
  return logProb < Math.log(1e-12) ? "under 1 in a trillion" : `1 in ${number(Number(Math.exp(-logProb).toPrecision(2)))}`;
}

function shaded({ gap, text, logProb }) {
  const figure = `${capitalised(tokenName(text))}: a chance of ${chance(logProb)}, log-probability ${logProb.toFixed(2)}.`;
  const attributes = { class: text.startsWith("\n") && "line-break", "data-figure": figure, "--surprise": Math.min(-logProb / MOST_SURPRISE, 1) };
  return [gap, h("mark", attributes, text)];
}

export function score({ tokens, log_probs, perplexity, unknown }, { input }) {
  const pieces = typedPieces(tokens, log_probs, input);
  if (!pieces.length) return note("The text has nothing to score.");
  const worst = pieces.reduce((least, each) => (each.logProb < least.logProb ? each : least));
  const text = h("p", { class: "tokens", dir: "auto" });
  return [
    verdict(perplexity.toLocaleString("en", { maximumFractionDigits: 1 }), "perplexity: lower is more natural to this model"),
    note(`Least expected: ${tokenName(worst.text)}, with a chance of ${chance(worst.logProb)}.`),
    withReadout(text, "token"),
    paged(text, pieces, shaded, PAGE),
    note("expected", h("span", { class: "scale" }), "surprising"),
    unknown > 0 && note(`The model's vocabulary lacks ${counted(unknown, "token")} of this text.`),
  ];
}
