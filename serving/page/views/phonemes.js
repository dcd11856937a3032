// Spells out a pronunciation in ARPAbet, the phonemes of CMUdict, for those who do not read it.
import { h, note } from "../dom.js";

// Each phoneme's IPA symbol, and a word in which the letters between the brackets make that sound.
const PHONEMES = new Map(
  `AA ɑ f[a]ther, AE æ c[a]t, AH ʌ c[u]p, AO ɔ l[aw], AW aʊ n[ow], AY aɪ m[y], B b [b]ed, CH tʃ [ch]in, D d [d]og,
  DH ð [th]is, EH ɛ b[e]d, ER ɝ b[ir]d, EY eɪ d[ay], F f [f]an, G ɡ [g]o, HH h [h]at, IH ɪ s[i]t, IY i s[ee],
  JH dʒ [j]am, K k [k]it, L l [l]eg, M m [m]ap, N n [n]et, NG ŋ si[ng], OW oʊ g[o], OY ɔɪ b[oy], P p [p]en, R ɹ [r]ed,
  S s [s]un, SH ʃ [sh]ip, T t [t]op, TH θ [th]in, UH ʊ b[oo]k, UW u f[oo]d, V v [v]an, W w [w]et, Y j [y]es,
  Z z [z]oo, ZH ʒ vi[si]on, AH0 ə [a]bout, ER0 ɚ lett[er]`
    .split(/,\s+/)
    .map((entry) => entry.split(" "))
    .map(([symbol, ipa, word]) => [symbol, { ipa, word }]),
);

const lookUp = (symbol) => PHONEMES.get(symbol) ?? PHONEMES.get(symbol.replace(/[012]$/, ""));

function phoneme(symbol) {
  const { ipa, word } = lookUp(symbol);
  const [before, sound, after] = word.split(/[[\]]/);
  const stress = { 1: "primary", 2: "secondary" }[symbol.at(-1)];
  return h("span", { class: "chip", "data-stress": stress }, h("span", { class: "word" }, ipa), h("small", {}, symbol), h("small", {}, before, h("u", {}, sound), after));
}

// Returns nothing unless the text is all ARPAbet, with a vowel's stress digit somewhere.
// A phrase has `|` between its words, and gets a row for each.
export function pronunciation(text) {
  const words = text.split("|").map((word) => word.trim().split(/\s+/));
  if (!words.flat().every(lookUp) || !/\d/.test(text)) return null;
  return words.map((symbols) => h("div", { class: "chips phonemes" }, symbols.map(phoneme)));
}

export const pronunciationLegend = () =>
  note("Each sound is shown in IPA, with a word that has it. After a vowel, 1 is the main stress, 2 a lighter one and 0 none.");
