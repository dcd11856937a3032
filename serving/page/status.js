// A status line with a Stop button. It runs one request at a time, and says how that ended.
import { button, h } from "./dom.js";
import { plainMessage } from "./messages.js";

export function statusLine(task) {
  const line = h("p", { class: "status", role: "status", tabindex: -1 });
  const stop = button("Stop", () => running.abort(), { class: "small stop", hidden: true });
  let running = null;

  // Whatever is said replaces the request that is running.
  function say(words, state = "") {
    running?.abort();
    running = null;
    line.textContent = words;
    line.dataset.state = state;
    if (document.activeElement === stop) line.focus();
    stop.hidden = state !== "busy";
  }

  // `work` takes an AbortSignal and returns the closing words.
  // `onFailure` is called if it fails or is stopped, but not if it is replaced.
  async function run(words, work, onFailure) {
    say(words, "busy");
    const own = (running = new AbortController());
    try {
      const closing = await work(own.signal);
      if (own === running) say(closing, "done");
    } catch (error) {
      if (own !== running) return;
      const stopped = own.signal.aborted;
      if (stopped) say("Stopped.", "stopped");
      else say(plainMessage(error.message, task.options), "error");
      const transient = !stopped && Boolean(error.transient);
      if (transient) dispatchEvent(new Event("server-trouble"));
      onFailure?.({ transient });
    }
  }

  return { node: h("div", { class: "status-line" }, line, stop), say, run };
}
