// Follows the server's list of models, and shows the model and task that the address names.
import { hasToken, readJson, send, setToken } from "./client.js";
import { modelPanel } from "./panel.js";
import { tabList } from "./tabs.js";

const POLL_MS = { waiting: 2000, settled: 30_000 };

const [main, notice, unlock] = ["panels", "notice", "unlock"].map((id) => document.getElementById(id));
const tabs = tabList(document.getElementById("tabs"), navigate);
const panels = new Map(); // by model
let models = [];
let current, timer;

// The address ends in #model/task.
const hashOf = (...names) => `#${names.filter(Boolean).map(encodeURIComponent).join("/")}`;

function namesInAddress() {
  try {
    return location.hash.slice(1).split("/").map(decodeURIComponent);
  } catch {
    return [location.hash.slice(1)];
  }
}

function navigate(name, task) {
  const [shownName, shownTask] = namesInAddress();
  if (name !== shownName || (task && task !== shownTask)) history.pushState(null, "", hashOf(name, task));
  route();
}

function route() {
  const [wanted, task] = namesInAddress();
  const isAvailable = (name) => models.some((model) => model.name === name && model.state === "available");
  const name = panels.has(wanted) ? wanted : (tabs.names().find(isAvailable) ?? tabs.names()[0]);
  const missing = Boolean(wanted) && name !== wanted;
  notice.textContent = !name ? "This server has no models." : missing ? `This server has no model called “${wanted}”.` : "";
  current = panels.get(name);
  if (!current) return;
  panels.forEach((panel) => (panel.node.hidden = panel !== current));
  tabs.select(name);
  document.title = `${name} · Text Zoo`;
  const shownTask = current.show(missing ? null : task);
  if (!missing) history.replaceState(null, "", hashOf(name, shownTask));
}

function update(listing) {
  models = listing.models.map((model) => ({ ...model, table_limits: listing.table_limits }));
  for (const [name, panel] of panels) {
    if (models.some((model) => model.name === name)) continue;
    panel.node.remove();
    panels.delete(name);
  }
  for (const model of models) {
    if (!panels.has(model.name)) {
      panels.set(model.name, modelPanel(model.name, navigate));
      main.append(panels.get(model.name).node);
    }
    panels.get(model.name).update(model);
  }
  tabs.update(models, panels);
  route();
}

function refreshIn(milliseconds) {
  clearTimeout(timer);
  timer = setTimeout(refresh, milliseconds);
}

async function refresh() {
  let listing;
  try {
    listing = await readJson(await send("api"));
  } catch (error) {
    unlock.hidden = error.status !== 401;
    const locked = hasToken() ? "That API token was refused." : "This server needs its API token.";
    notice.textContent = unlock.hidden ? `${error.message} Trying again…` : locked;
    if (unlock.hidden) refreshIn(POLL_MS.waiting);
    return;
  }
  unlock.hidden = true;
  update(listing);
  refreshIn(models.some(({ state }) => state === "loading") ? POLL_MS.waiting : POLL_MS.settled);
}

unlock.addEventListener("submit", (event) => {
  event.preventDefault();
  // A header can hold only these characters, so a valid token has no others.
  setToken(document.getElementById("token").value.trim().replace(/[^ -~]/g, "?"));
  refreshIn(0);
});

// A file may be dropped anywhere. The browser would otherwise leave the page to open it.
for (const type of ["dragover", "dragleave", "drop"]) {
  addEventListener(type, (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dropping", type === "dragover");
    if (type === "drop") current?.openTable([...event.dataTransfer.files]);
  });
}

addEventListener("hashchange", () => models.length && route());
addEventListener("server-trouble", () => refreshIn(POLL_MS.waiting));
refresh();
