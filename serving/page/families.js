// What the page knows about the families. The tabs' groups come in this order.
// `continues` marks a language model: it appends to its prompt, which may be empty.
const FAMILIES = new Map([
  ["vib", { group: "Classify text" }],
  ["segmenter", { group: "Split Chinese into words" }],
  ["turngpt", { group: "Detect the end of a turn" }],
  ["gpt2", { group: "Continue and score text", continues: true }],
  ["lstm-lm", { group: "Continue and score text", continues: true }],
  ["seq2seq", { group: "Turn one text into another" }],
]);
const OTHER = { group: "Other models" };

export const familyOf = (model) => FAMILIES.get(model.family) ?? OTHER;

// Returns [title, models] for each group that has a model.
export function grouped(models) {
  const titles = new Set([...FAMILIES.values(), OTHER].map(({ group }) => group));
  const groups = [...titles].map((title) => [title, models.filter((model) => familyOf(model).group === title)]);
  return groups.filter(([, members]) => members.length);
}
