// Builds a tab for each model that GET /api lists, with its tasks and its card.
import { send, setToken } from "./client.js";
import { h, spaced } from "./dom.js";
import { taskForm } from "./task.js";

const [tabs, panels, notice, unlock] = ["tabs", "panels", "notice", "unlock"].map((id) => document.getElementById(id));
const shown = new Map(); // by name: the tab, the panel, and what the panel was built from
let selected, timer;

function figures({ data, method, values }) {
  const number = (x) => (typeof x === "number" ? x.toLocaleString("en", Number.isInteger(x) ? {} : { maximumSignificantDigits: 3 }) : x);
  const pairs = Object.entries(values).filter(([, x]) => x !== null);
  return [
    h("h4", { title: method }, data),
    h("dl", {}, pairs.map(([name, x]) => h("div", {}, h("dt", {}, spaced(name)), h("dd", {}, number(x))))),
  ];
}

// A card is Markdown, of which only `code` spans are rendered.
const prose = (text) => text.split("`").map((part, index) => (index % 2 ? h("code", {}, part) : part));

function card(model) {
  const list = (title, items) => items.length > 0 && [h("h3", {}, title), h("ul", {}, items.map((item) => h("li", {}, prose(item))))];
  const [headline, ...others] = model.metrics;
  return h(
    "aside",
    { class: "box card" },
    h("h2", {}, model.name),
    h("p", { class: "note" }, `family ${model.family}`, h("span", { class: "version" })),
    h("p", {}, prose(model.summary)),
    headline && [h("h3", {}, "Measured"), figures(headline)],
    others.length > 0 && h("details", {}, h("summary", {}, "Other data"), others.map(figures)),
    list("Learnt from", model.data.map(({ name, makers, terms }) => `${name}${makers && `: ${makers}`}. Terms: ${terms}.`)),
    list("Limits", model.limits),
  );
}

function workbench(model) {
  const box = h("div", { class: "box stack" });
  if (model.state !== "available") {
    const words = model.error
      ? `${model.name} could not be loaded: ${model.error}`
      : `${model.name} is loading. The first time, it may download its base and build its export.`;
    box.append(h("p", { class: "status", role: "status", "data-state": model.error ? "error" : "busy" }, words));
    return { box, show() {} };
  }
  const forms = model.tasks.map((task) => taskForm(model.name, task));
  let current = 0;
  const choose = (index) => {
    current = index;
    forms.forEach(({ form }, i) => (form.hidden = i !== index));
    buttons.forEach((button, i) => button.setAttribute("aria-pressed", i === index));
  };
  const buttons = model.tasks.map(({ name }, i) => h("button", { type: "button", onclick: () => (choose(i), forms[i].show()) }, name));
  if (forms.length > 1) box.append(h("div", { class: "switch", role: "group", "aria-label": "Task" }, buttons));
  box.append(...forms.map(({ form }) => form));
  choose(0);
  return { box, show: () => forms[current].show() };
}

function select(name) {
  selected = name;
  for (const [each, { tab, panel }] of shown) {
    tab.setAttribute("aria-selected", each === name);
    tab.tabIndex = each === name ? 0 : -1;
    panel.hidden = each !== name;
  }
  shown.get(name).bench.show();
}

function update(model) {
  if (!shown.has(model.name)) {
    const id = shown.size;
    const tab = h("button", { role: "tab", id: `tab-${id}`, "aria-controls": `panel-${id}` });
    const panel = h("section", { role: "tabpanel", id: `panel-${id}`, "aria-labelledby": `tab-${id}`, hidden: true });
    tab.onclick = () => (history.replaceState(null, "", `#${encodeURIComponent(model.name)}`), select(model.name));
    tabs.append(tab);
    panels.append(panel);
    shown.set(model.name, { tab, panel });
  }
  const entry = shown.get(model.name);
  // Keep what the user has typed when a new version has the same tasks.
  const source = JSON.stringify([model.state, model.error, model.tasks]);
  if (entry.source !== source) {
    Object.assign(entry, { source, bench: workbench(model), cardSource: null });
    const what = model.state === "available" ? model.tasks.map(({ name }) => name).join(" · ") : model.state;
    entry.tab.replaceChildren(h("b", {}, model.name), h("small", { "data-state": model.state }, what));
    entry.panel.replaceChildren(entry.bench.box);
    if (selected === model.name) entry.bench.show();
  }
  if (model.tasks.length && entry.cardSource !== JSON.stringify(model)) {
    entry.cardSource = JSON.stringify(model);
    entry.panel.querySelector(".card")?.remove();
    entry.panel.append(card(model));
    entry.panel.querySelector(".version").textContent = model.version ? ` · version ${model.version}` : "";
  }
}

async function refresh() {
  clearTimeout(timer);
  let wait = 2;
  try {
    const { models } = await (await send("api")).json();
    models.forEach(update);
    const linked = models.find(({ name }) => location.hash === `#${encodeURIComponent(name)}`);
    if (!selected && models.length) select((linked ?? models.find(({ state }) => state === "available") ?? models[0]).name);
    notice.textContent = models.length ? "" : "This server has no models.";
    unlock.hidden = true;
    if (models.every(({ state }) => state !== "loading")) wait = 30;
  } catch (error) {
    unlock.hidden = error.status !== 401;
    const wrong = sessionStorage.getItem("token") ? "That API token was refused." : "This server needs its API token.";
    notice.textContent = unlock.hidden ? error.message : wrong;
    if (!unlock.hidden) return;
  }
  timer = setTimeout(refresh, 1000 * wait);
}

tabs.addEventListener("keydown", (event) => {
  const all = [...tabs.children];
  const at = all.indexOf(document.activeElement);
  const to = { ArrowRight: at + 1, ArrowLeft: at - 1, Home: 0, End: -1 }[event.key];
  if (to === undefined || event.altKey || event.metaKey) return;
  event.preventDefault();
  all.at(to % all.length).focus();
  document.activeElement.click();
});

unlock.addEventListener("submit", (event) => {
  event.preventDefault();
  // A header can hold only these characters, so a valid token has no others.
  setToken(document.getElementById("token").value.trim().replace(/[^ -~]/g, "?"));
  refresh();
});

refresh();
