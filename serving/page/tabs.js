// The list of models, as tabs in groups by what the models do.
import { button, fill, h, uniqueId } from "./dom.js";
import { grouped } from "./families.js";

// `navigate` is called with the name of the model that the user chooses.
export function tabList(node, navigate) {
  const tabs = new Map(); // by model, in the order shown
  let layout;

  // `panels` maps each model's name to its panel.
  function update(models, panels) {
    const now = JSON.stringify(models.map(({ name, family, state }) => [name, family, state]));
    if (now === layout) return;
    layout = now;
    const [focused] = [...tabs].find(([, tab]) => tab === document.activeElement) ?? [];
    tabs.clear();
    const group = ([title, members]) => {
      const label = h("span", { id: uniqueId(), "aria-hidden": "true" }, title);
      for (const { name, state } of members) {
        const panel = panels.get(name).node;
        const words = [name, state !== "available" && h("small", { "data-state": state }, ` ${state}`)];
        tabs.set(name, button(words, () => navigate(name), { role: "tab", id: uniqueId(), "aria-controls": panel.id, "aria-describedby": label.id }));
        panel.setAttribute("aria-labelledby", tabs.get(name).id);
      }
      return h("div", { class: "group", role: "none" }, label, members.map(({ name }) => tabs.get(name)));
    };
    fill(node, grouped(models).map(group));
    tabs.get(focused)?.focus();
  }

  function select(name) {
    const chosen = tabs.get(name);
    // On a phone, the tabs are one row that scrolls sideways.
    if (chosen.ariaSelected !== "true") node.scrollLeft = chosen.offsetLeft - (node.clientWidth - chosen.offsetWidth) / 2;
    for (const tab of tabs.values()) {
      tab.ariaSelected = tab === chosen;
      tab.tabIndex = tab === chosen ? 0 : -1;
    }
  }

  node.addEventListener("keydown", (event) => {
    const all = [...tabs.values()];
    const at = all.indexOf(document.activeElement);
    const to = { ArrowRight: at + 1, ArrowDown: at + 1, ArrowLeft: at - 1, ArrowUp: at - 1, Home: 0, End: -1 }[event.key];
    if (to === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    all.at(to % all.length).focus();
    document.activeElement.click();
  });

  return { update, select, names: () => [...tabs.keys()] };
}
