// The view of `segment`: each word with its offsets, and any tags, part of speech and sub-words.
import { h, note } from "../dom.js";
import { counted } from "../format.js";
import { paged } from "./parts.js";

const PAGE = { size: 500, nouns: "words" };
const PARTS_OF_SPEECH = new Map(
  Object.entries({
    ADJ: "adjective",
    ADP: "preposition or postposition",
    ADV: "adverb",
    AUX: "auxiliary verb",
    CCONJ: "coordinating conjunction",
    DET: "determiner",
    INTJ: "interjection",
    NOUN: "noun",
    NUM: "numeral",
    PART: "particle",
    PRON: "pronoun",
    PROPN: "proper noun",
    PUNCT: "punctuation",
    SCONJ: "subordinating conjunction",
    SYM: "symbol",
    VERB: "verb",
    X: "other",
  }),
);

// Search mode also lists words that lie inside others. They become the `parts` of the outer word.
function nest({ words, spans, pos }) {
  const all = spans.map(([start, end], index) => ({ word: words[index], start, end, pos: pos?.[index] }));
  const outer = [];
  for (const each of all.sort((a, b) => a.start - b.start || b.end - a.end)) {
    if (each.end <= outer.at(-1)?.end) (outer.at(-1).parts ??= []).push(each);
    else outer.push(each);
  }
  return outer;
}

function chip({ word, start, end, pos, parts = [] }, tags) {
  const tagged = (character, index) => h("span", { class: "character", "data-tag": tags[start + index] }, character);
  const part = (each) => h("span", { class: "part" }, each.word, h("small", {}, ` ${each.start}–${each.end}`));
  return h(
    "span",
    { class: "chip" },
    h("span", { class: "word" }, tags ? [...word].map(tagged) : word),
    pos ? h("small", { class: "pos" }, pos) : null,
    h("small", { class: "offsets" }, `${start}–${end}`),
    parts.length > 0 && h("span", { class: "parts" }, parts.map(part)),
  );
}

export function segment(result, { input }) {
  const words = nest(result);
  const characters = [...input]; // offsets count code points, and JavaScript's strings do not
  const withBreaks = (word, index) => {
    const between = characters.slice(words[index - 1]?.end ?? word.start, word.start);
    return [between.filter((each) => each === "\n").map(() => h("span", { class: "line-break" }, h("br"))), chip(word, result.tags)];
  };
  const inside = result.words.length - words.length;
  const legend = [...new Set(result.pos)].filter((tag) => PARTS_OF_SPEECH.has(tag)).map((tag) => `${tag} ${PARTS_OF_SPEECH.get(tag)}`);
  const chips = h("div", { class: "chips", lang: "zh", tabindex: 0, role: "group", "aria-label": "The words" });
  return [
    chips,
    paged(chips, words, withBreaks, PAGE),
    note(
      counted(words.length, "word"),
      inside > 0 && `, and ${counted(inside, "sub-word")} for search, in dashed boxes`,
      ". The offsets count characters from 0, and exclude the end.",
    ),
    result.tags ? note("B begins a word, I is inside it and E ends it. S is a word of one character.", inside > 0 && " The tags show the default mode's words.") : null,
    legend.length > 0 && note(legend.join(" · ")),
  ];
}
