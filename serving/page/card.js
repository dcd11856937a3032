// Renders a model's card: a heading with its terms, and its figures, data and limits.
import { h, note, prose } from "./dom.js";
import { number } from "./format.js";
import { metricLabel, metricMeaning } from "./metrics.js";

const firstSentence = (text) => text.split(/(?<=[a-z)`]{2}\.) (?=[A-Z])/)[0];

export function heading({ name, summary, terms, data }) {
  if (!summary) return h("h2", {}, name);
  const stated = terms || [...new Set(data.map((each) => each.terms))].join("; ") || "not stated";
  return [h("h2", {}, name), h("p", { class: "terms" }, h("b", {}, "Terms: "), stated), h("p", { class: "summary" }, prose(firstSentence(summary)))];
}

function figures({ data, method, values }) {
  const figure = ([name, value]) =>
    h(
      "div",
      {},
      h("dt", {}, metricLabel(name)),
      h("dd", { class: "value" }, typeof value === "number" ? number(value) : value),
      h("dd", { class: "meaning" }, metricMeaning(name)),
    );
  return [
    h("h4", {}, `On ${data}`),
    h("dl", {}, Object.entries(values).filter(([, value]) => value !== null).map(figure)),
    h("details", {}, h("summary", {}, "How this was measured"), note(prose(method))),
  ];
}

export function card({ name, summary, family, version, metrics, data, limits }) {
  const list = (title, items) => items.length > 0 && [h("h3", {}, title), h("ul", {}, items.map((item) => h("li", {}, prose(item))))];
  const [headline, ...others] = metrics;
  return [
    h(
      "div",
      {},
      h("h3", {}, `About ${name}`),
      summary !== firstSentence(summary) && h("p", {}, prose(summary)),
      note(`Family ${family}${version ? `, version ${version}` : ""}.`),
      list("Limits", limits),
      list("Learnt from", data.map((each) => `${each.name}${each.makers && `: ${each.makers}`}. Terms: ${each.terms}.`)),
    ),
    headline &&
      h(
        "div",
        {},
        h("h3", {}, "Measured"),
        figures(headline),
        others.length > 0 && h("details", {}, h("summary", {}, "On other data"), others.map(figures)),
      ),
  ];
}
