// The view of `generate`: each text, and why it ended.
import { h, note } from "../dom.js";
import { familyOf } from "../families.js";
import { optionLabel } from "../messages.js";
import { pronunciation, pronunciationLegend } from "./phonemes.js";

const PROMPT_SHOWN = 400; // characters, so that a long prompt does not push the new text off screen

// For each finish reason, what to say of a text, and of a blank one.
const ENDINGS = {
  eos_token: ["The model ended the text here.", `The model ended the text at once. To make it go on, raise “${optionLabel("min_new_tokens")}” under “More options”.`],
  stop_sequence: ["The text reached one of the stop strings.", "The text is blank, because it reached one of the stop strings at once."],
  length: [`The text was cut off at “${optionLabel("max_new_tokens")}”.`, `The text was still blank when it reached “${optionLabel("max_new_tokens")}”.`],
};
const UNANSWERED = "There is no answer. The text may have a character that the model has not learnt, such as a digit.";

function promptEnd(prompt) {
  const characters = [...prompt];
  return characters.length > PROMPT_SHOWN ? `…${characters.slice(-PROMPT_SHOWN).join("")}` : prompt;
}

export function generate({ texts, scores = [], finish_reasons = [] }, { model, input }) {
  const { continues } = familyOf(model);
  const written = (text, index) => {
    const unanswered = !continues && !text && finish_reasons[index] === "eos_token";
    const ending = unanswered ? UNANSWERED : ENDINGS[finish_reasons[index]]?.[text.trim() ? 0 : 1];
    const remarks = [ending, texts.length > 1 && `Score: ${scores[index].toFixed(2)}.`].filter(Boolean);
    return h(
      "div",
      { class: "written stack" },
      h("p", { dir: "auto" }, continues ? h("span", { class: "prompt" }, promptEnd(input)) : null, h("span", { class: "text" }, text)),
      continues ? null : pronunciation(text),
      remarks.length > 0 && note(remarks.join(" ")),
    );
  };
  return [
    texts.map(written),
    !continues && texts.some(pronunciation) && pronunciationLegend(),
    texts.length > 1 && note("A higher score means that the model finds the text more probable."),
  ];
}
