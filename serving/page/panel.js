// One model's panel: its heading, its state, a form for each task, and its card.
import { card, heading } from "./card.js";
import { button, fill, h, uniqueId } from "./dom.js";
import { draft } from "./drafts.js";
import { taskForm } from "./task.js";

function stateMessage({ name, state, error }) {
  if (state === "available") return "";
  return error ? `${name} could not be loaded: ${error}` : `${name} is loading. The first time, it may download its base and build its export.`;
}

// `navigate` is called with the names of the model and of the task that the user chooses.
export function modelPanel(name, navigate) {
  const head = h("div", { class: "heading" });
  const state = h("p", { class: "status", role: "status" });
  const switcher = h("div", { class: "switch", role: "group", "aria-label": "Task" });
  const bench = h("div");
  const about = h("aside", { class: "box card" });
  const node = h("section", { role: "tabpanel", id: uniqueId(), hidden: true }, h("div", { class: "box stack" }, head, state, switcher, bench), about);
  const savedTask = draft(name, "task");
  const forms = new Map(); // by task, each built when it is first shown
  let model, current, lastVersion;

  // Takes the model's entry in GET /api. The forms stay while a restarted server loads the model.
  function update(entry) {
    if (JSON.stringify(entry) === JSON.stringify(model)) return;
    if (JSON.stringify(entry.tasks) !== JSON.stringify(model?.tasks)) {
      forms.clear();
      current = null;
      fill(bench);
      fill(switcher, entry.tasks.map((task) => button(task.name, () => navigate(name, task.name))));
      switcher.hidden = entry.tasks.length < 2;
    } else if (entry.version && lastVersion && entry.version !== lastVersion) {
      forms.forEach((form) => form.outdate());
    }
    model = entry;
    lastVersion = model.version ?? lastVersion;
    state.textContent = stateMessage(model);
    state.dataset.state = model.error ? "error" : "busy";
    fill(head, heading(model));
    fill(about, model.tasks.length > 0 && card(model));
  }

  // Shows the task called `wanted`, or else the last one used. Returns the name of the one shown.
  function show(wanted) {
    const named = (taskName) => model.tasks.find((each) => each.name === taskName);
    const task = named(wanted) ?? named(savedTask.get()) ?? model.tasks[0];
    if (!task) return wanted;
    savedTask.set(task.name);
    if (!forms.has(task.name)) {
      forms.set(task.name, taskForm(model, task));
      bench.append(forms.get(task.name).node);
    }
    current = forms.get(task.name);
    forms.forEach((form) => (form.node.hidden = form !== current));
    for (const each of switcher.children) each.setAttribute("aria-pressed", each.textContent === task.name);
    current.show(model.state === "available");
    return task.name;
  }

  return { node, update, show, openTable: (files) => current?.openTable(files) };
}
