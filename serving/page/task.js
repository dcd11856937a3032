// Builds one task's form, and shows its result and the curl command for its last request.
import { curlLine, events, send } from "./client.js";
import { h } from "./dom.js";
import { inputEditor, optionsEditor } from "./inputs.js";
import { LIVE, view } from "./views.js";

const TYPING_PAUSE = 120; // ms

export function taskForm(model, task) {
  const path = `api/${encodeURIComponent(model)}/${task.name}`;
  const input = inputEditor(task.examples[0]);
  const options = optionsEditor(task.options);
  const status = h("p", { class: "status", role: "status" });
  const output = h("div", { class: "output" });
  const curl = h("code");
  const copy = h("button", { type: "button", onclick: copyCurl }, "Copy");
  const last = h("div", { class: "curl", hidden: true }, h("pre", { tabindex: 0, "aria-label": "The last request" }, curl), copy);
  const stop = h("button", { type: "button", hidden: true, onclick: () => running.abort() }, "Stop");
  const go = h("button", { class: "primary" }, task.name[0].toUpperCase() + task.name.slice(1));
  let running, pause;

  function say(words, state = "") {
    status.textContent = words;
    status.dataset.state = state;
  }

  async function copyCurl() {
    getSelection().selectAllChildren(curl);
    await navigator.clipboard?.writeText(curl.textContent);
  }

  async function run() {
    clearTimeout(pause);
    running?.abort();
    const own = (running = new AbortController());
    const [item, chosen, started] = [input.get(), options.get(), performance.now()];
    if (chosen.do_sample && task.options.num_beams?.default > 1) chosen.num_beams = 1;
    const several = (chosen.num_beams ?? task.options.num_beams?.default) > 1 || options.value("num_return_sequences") > 1;
    const body = { inputs: [item] };
    if (Object.keys(chosen).length) body.options = chosen;
    if (task.streams && !several) body.stream = true;
    curl.textContent = curlLine(path, body);
    last.hidden = false;
    stop.hidden = !task.streams;
    say(task.streams ? "Writing…" : "Working…", "busy");
    try {
      const reply = await send(path, body, own.signal);
      if (body.stream) {
        output.replaceChildren(view(task.name, { texts: [""] }, item));
        const text = output.querySelector(".text");
        for await (const piece of events(reply)) text.append(piece.text);
      } else {
        output.replaceChildren(view(task.name, (await reply.json()).results[0], item));
      }
      say(`Done in ${Math.round(performance.now() - started)} ms.`, "done");
    } catch (error) {
      if (own !== running) return;
      if (own.signal.aborted) return say("Stopped.", "done");
      output.replaceChildren();
      say(error.message, "error");
    } finally {
      if (own === running) {
        if (document.activeElement === stop) go.focus();
        stop.hidden = true;
      }
    }
  }

  function follow() {
    clearTimeout(pause);
    if (LIVE.includes(task.name)) pause = setTimeout(run, TYPING_PAUSE);
  }

  const example = (item) => h("button", { type: "button", onclick: () => (input.set(item), run()) }, input.title(item));
  const form = h(
    "form",
    {
      class: "stack",
      oninput: follow,
      onsubmit: (event) => (event.preventDefault(), run()),
      onkeydown: (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && form.requestSubmit(),
    },
    h("p", { class: "note" }, task.summary),
    input.node,
    h("div", { class: "examples", role: "group", "aria-label": "Examples" }, h("span", {}, "Try"), task.examples.map(example)),
    options.node,
    h("div", { class: "actions" }, go, stop, status),
    output,
    last,
  );
  // The browser cannot highlight an invalid field inside a collapsed section.
  form.addEventListener("invalid", (event) => event.target.closest("details")?.setAttribute("open", ""), true);
  input.set(task.examples[0]);
  return { form, show: () => running ?? follow() };
}
