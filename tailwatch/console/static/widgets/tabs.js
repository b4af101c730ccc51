// Tabs, each with a panel that keeps its content while another is shown.

import { arrowKeys } from "./controls.js";
import { h, newId } from "./dom.js";

export class Tabs {
  #tabs = new Map();
  #onShow;

  /**
   * @param {Record<string, HTMLElement>} panels The panels, by their titles.
   * @param {(title: string) => void} [onShow] Called whenever a panel is shown, except at first.
   */
  constructor(label, panels, onShow) {
    for (const [title, content] of Object.entries(panels)) {
      const [id, panelId] = [newId(), newId()];
      const tab = h("button", { type: "button", role: "tab", id, "aria-controls": panelId, onclick: () => this.show(title) }, title);
      this.#tabs.set(title, { tab, panel: h("div", { role: "tabpanel", id: panelId, "aria-labelledby": id }, content) });
    }
    const all = [...this.#tabs.values()];
    const list = h("div.tabs", { role: "tablist", "aria-label": label }, all.map(({ tab }) => tab));
    arrowKeys(list, "[role=tab]", (tab) => tab.click());
    this.element = h("section.card", { "aria-label": label }, list, all.map(({ panel }) => panel));
    this.show(Object.keys(panels)[0]);
    this.#onShow = onShow;
  }

  show(wanted) {
    for (const [title, { tab, panel }] of this.#tabs) {
      tab.setAttribute("aria-selected", title === wanted);
      tab.tabIndex = title === wanted ? 0 : -1;
      panel.hidden = title !== wanted;
    }
    this.#onShow?.(wanted);
  }
}
