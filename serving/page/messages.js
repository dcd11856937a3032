// Rewords the API's names and messages for someone who sees only the page.
import { capitalised, titled } from "./format.js";

const OPTION_LABELS = new Map([
  ["abstain", "Abstain when out of scope"],
  ["do_sample", "Sampling"],
  ["force", "Force user words"],
  ["last_only", "Last word only"],
  ["no_repeat_ngram_size", "No-repeat n-gram size"],
  ["num_beams", "Beams"],
  ["num_return_sequences", "Number of texts"],
  ["pos", "Parts of speech"],
  ["tags", "Character tags"],
]);

export const optionLabel = (name) => OPTION_LABELS.get(name) ?? titled(name);

const REWORDINGS = [
  [/^inputs\[0\]: /, ""],
  [/^(inputs\[0\]|An input|The body)/, "The text"],
  [/: Input should/, " should"],
  [/Add do_sample=true/, "Turn on do_sample"],
  [/Inputs times/, "Rows times"],
  [/Split the request/, "Split the file"],
  [/Give the file's encoding/, "Choose the file's encoding"],
  [/(give|set) header=false/i, "clear “The table has a header row”"],
];

// `options` holds the task's option schemas. Their names become the labels of their fields.
export function plainMessage(message, options) {
  const reworded = REWORDINGS.reduce((text, [pattern, words]) => text.replace(pattern, words), message);
  const labelled = reworded.replace(/\b([a-z]+(?:_[a-z]+)+|^[a-z]+(?= should))(?:=(\w+))?/g, (whole, name, value) => {
    if (!Object.hasOwn(options, name)) return whole;
    const setting = { true: " turned on", false: " turned off" }[value] ?? (value ? ` at ${value}` : "");
    return `“${optionLabel(name)}”${setting}`;
  });
  return message.startsWith("inputs[0]: ") ? capitalised(labelled) : labelled;
}
