// The name and the meaning of each metric that `zoo evaluate` can put on a card.
import { titled } from "./format.js";

const MEANINGS = new Map(
  Object.entries({
    accuracy: "The share of texts that got the right label.",
    auc: "The chance that a turn's last word scores above another word. Guessing gives 0.5.",
    balanced_accuracy: "The mean of the true positive and true negative rates. Guessing gives 0.5.",
    bits_per_char: "How surprising the right answer's characters are to the model. Lower is better.",
    calibration_error: "The mean gap between the stated probability and how often it came true. Lower is better.",
    cut_off_rate: "How often the wait would interrupt a speaker, for each end of a turn. Lower is better.",
    documents: "How many documents were scored.",
    exact_match: "The share of answers that are entirely right.",
    examples: "How many examples were scored.",
    f1: "The harmonic mean of precision and recall. 1 is perfect.",
    holds: "How many of the pauses were inside a turn.",
    in_scope_kept: "The share of in-scope texts that still get a label when the model abstains.",
    macro_f1: "Precision and recall combined, with every label counting equally. 1 is perfect.",
    mean_absolute_error: "The mean distance from the right value. Lower is better.",
    mean_wait: "The mean seconds of silence before answering a finished turn.",
    micro_f1: "Precision and recall combined, over all the labels given. 1 is perfect.",
    oov_rate: "The share of test words that are out of vocabulary: absent from the training text.",
    oov_recall: "The share found of the words that are out of vocabulary: absent from the training text.",
    out_of_scope_examples: "How many out-of-scope texts were scored.",
    out_of_scope_rejected: "The share of out-of-scope texts on which the model abstains.",
    pause_auc: "The chance that a pause that ends a turn scores above one that does not. Guessing gives 0.5.",
    pause_calibration_error: "The calibration error at pauses. Lower is better.",
    pauses: "How many pauses were scored.",
    pearson: "The linear correlation with the right values. 1 is perfect.",
    perplexity: "As uncertain as a choice among this many tokens. Lower is better, on the same tokens.",
    pos_f1: "F1 where a word needs both the right span and the right part of speech.",
    precision: "The share of the model's words that are right.",
    recall: "The share of the right words that the model found.",
    rejected_keeping_95: "The share of out-of-scope texts rejected by a threshold that keeps 95% of the others.",
    shifts: "How many of the words ended a turn.",
    silence_wait_at_5_percent: "The fixed wait, in seconds, that interrupts as rarely without a model.",
    spearman: "The rank correlation with the right values. 1 is perfect.",
    symbol_error_rate: "The edits needed to correct the answers, for each right symbol. Lower is better.",
    texts_cut: "How many texts were shortened to fit the model.",
    threshold: "The probability from which a word counts as the end of a turn.",
    tokens: "How many tokens were scored.",
    true_negative_rate: "The share of words inside a turn that were not taken for its end.",
    true_positive_rate: "The share of the ends of turns that were found.",
    unit: "What one token is.",
    unknown: "How many tokens are not in the model's vocabulary.",
    wait_at_5_percent: "The mean wait, in seconds, when it is scaled to a cut-off rate of 5%.",
    word_error_rate: "The share of answers with any mistake. Lower is better.",
    words: "How many words were scored.",
  }),
);

export const metricMeaning = (name) => MEANINGS.get(name);

export const metricLabel = (name) => titled(name).replace(/\b(auc|f1|oov|pos)\b/gi, (letters) => letters.toUpperCase());
