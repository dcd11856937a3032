// Turns a model's tokens back into the pieces of text that the user typed.
const SPACES = /[^\S\n]*/y;
const INVISIBLE_NAMES = new Map([["", "part of a character"], [" ", "a space"], ["\t", "a tab"]]);

export function tokenName(text) {
  if (/[^\s\p{Cc}\p{Cf}\p{M}]/u.test(text)) return `“${text.trim()}”`;
  if (text.includes("\n")) return "a line break";
  const codes = [...text].map((each) => `U+${each.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}`);
  return INVISIBLE_NAMES.get(text) ?? (text.trim() ? `the character ${codes.join(" ")}` : "white space");
}

// SentencePiece writes a space as ▁, and spells an unknown character in bytes such as <0xE4>.
function spellPieces(tokens) {
  const decoder = new TextDecoder();
  return tokens.map((token) => {
    const [, byte] = token.match(/^<0x([0-9A-F]{2})>$/) ?? [];
    if (byte) return { text: decoder.decode(Uint8Array.of(parseInt(byte, 16)), { stream: true }) };
    return { text: token === "<eos>" ? "\n" : token.replaceAll("▁", " ") };
  });
}

// WikiText's words have no spaces, straight quotes, and @-@ for a hyphen. The text has the originals.
function spellWords(tokens, text) {
  const straight = text.replace(/[‘’]/g, "'").replace(/[“”]/g, '"');
  let at = 0;
  return tokens.map((token) => {
    SPACES.lastIndex = at;
    const [gap] = SPACES.exec(text);
    const start = at + gap.length;
    const plain = token === "<eos>" ? "\n" : token.replace(/^@([-,.])@$/, "$1");
    const found = [token, plain].find((each) => text.startsWith(each, start) || straight.startsWith(each, start));
    if (!found) return { gap: " ", text: plain };
    at = start + found.length;
    return { gap, text: text.slice(start, at) };
  });
}

// Returns each piece's `text`, its `logProb`, and any `gap` of spaces before it.
export function typedPieces(tokens, logProbs, text) {
  let spelt;
  if (tokens.join("").trim() === text.trim()) spelt = tokens.map((token) => ({ text: token }));
  else if (!text.includes("▁") && tokens.some((token) => token.startsWith("▁"))) spelt = spellPieces(tokens);
  else spelt = spellWords(tokens, text);
  // A character outside ASCII may take several tokens, which count as one piece. The last has its
  // text. The others are empty, except that the first may also hold the space before the character.
  const pieces = [];
  let [held, logProb] = ["", 0];
  spelt.forEach((piece, index) => {
    held += piece.text;
    logProb += logProbs[index];
    if (!piece.text || (piece.text === " " && /^([^\0-\x7f]|$)/.test(spelt[index + 1]?.text ?? " "))) return;
    pieces.push({ gap: piece.gap, text: held, logProb });
    [held, logProb] = ["", 0];
  });
  return pieces;
}
