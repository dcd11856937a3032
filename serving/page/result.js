// The pane that runs a task's request, and shows its answer, its JSON and its curl command.
import { curlLine, readEvents, readJson, send, taskPath } from "./client.js";
import { append, button, fill, h, note } from "./dom.js";
import { readableJson, source } from "./source.js";
import { statusLine } from "./status.js";
import { view } from "./views/index.js";

const duration = (ms) => (ms < 1000 ? `${Math.round(ms)} ms` : `${(ms / 1000).toFixed(1)} s`);

// `options` is the task's `optionsEditor`, into which the user can put a draw's seed.
export function resultPane(model, task, options) {
  const path = taskPath(model, task);
  const status = statusLine(task);
  const output = h("div", { class: "output stack" });
  const json = source("JSON", () => readableJson(result));
  const curl = source("curl", () => curlLine(path, request));
  let request, result;

  function show(answer) {
    result = answer;
    const seed = request.options?.seed;
    fill(output, view(task.name, result, { model, input: request.inputs[0] }));
    if (seed != null) {
      const keep = button("Keep this seed", () => (options.keepSeed(seed), (keep.textContent = "Kept")), { class: "small" });
      append(output, note(`Drawn with seed ${seed}. `, options.value("seed") === null && keep));
    }
    output.classList.remove("stale");
  }

  async function stream(reply, signal) {
    show({ texts: [""] });
    const written = output.querySelector(".text");
    for await (const { text, ...ending } of readEvents(reply)) {
      signal.throwIfAborted();
      written.append(text);
      result = { ...result, texts: [result.texts[0] + text], ...ending };
    }
    return result;
  }

  // Marks the answer as out of date. It stays readable until the next one, unless `clear` is set.
  function outdate(words, { clear = false } = {}) {
    result = null;
    json.show(false);
    curl.show(false);
    output.classList.add("stale");
    if (clear) output.replaceChildren();
    status.say(words);
  }

  // With `clear`, the earlier answer goes at once. `onFailure` is as in `statusLine`.
  function run(body, { clear, onFailure }) {
    outdate("", { clear });
    request = body;
    curl.show(true);
    const work = async (signal) => {
      const started = performance.now();
      const reply = await send(path, body, signal);
      const answer = body.stream ? await stream(reply, signal) : (await readJson(reply)).results[0];
      signal.throwIfAborted();
      show(answer);
      json.show(true);
      return `Done in ${duration(performance.now() - started)}.`;
    };
    status.run(task.streams ? "Writing…" : "Working…", work, (failure) => {
      if (result?.texts?.[0]) json.show(true); // what has already streamed is kept
      else output.replaceChildren();
      onFailure(failure);
    });
  }

  const node = h("section", { class: "result", "aria-label": "Result" }, status.node, output, json.node, curl.node);
  return { node, run, outdate, hasAnswer: () => output.hasChildNodes() };
}
