// Picks the view of a task's result. A task without a view of its own shows its JSON.
import { h, note } from "../dom.js";
import { counted } from "../format.js";
import { readableJson } from "../source.js";
import { classify } from "./classify.js";
import { embed } from "./embed.js";
import { generate } from "./generate.js";
import { score } from "./score.js";
import { segment } from "./segment.js";
import { project, turns } from "./turns.js";

// A view takes a result and its request's `model` and `input`, and returns nodes.
const VIEWS = new Map(Object.entries({ classify, embed, generate, project, score, segment, turns }));

export function view(task, result, request) {
  return [
    VIEWS.get(task)?.(result, request) ?? h("pre", {}, readableJson(result)),
    result.tokens_cut > 0 && note(`To fit the model, the middle of the text was left out: ${counted(result.tokens_cut, "token")}.`),
  ];
}
