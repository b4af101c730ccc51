// A view's present rows, which change in place, above the feed of its changes.

import { h } from "../widgets/dom.js";
import { count, number } from "../widgets/format.js";
import { cells, headings, scrolling } from "../widgets/layout.js";
import { keyedColumns } from "./columns.js";
import { Feed } from "./feed.js";
import { partialBadge } from "./values.js";

const MOST_ROWS = 1000;

/** @implements {import("./feed.js").Display} */
export class View {
  #plan;
  #feed;
  #title = h("h3.subheading");
  #head = h("thead");
  #body = h("tbody");
  #columns = null;
  /** The table's lines, by key. A line's `element` is made when it is first drawn. */
  #lines = new Map();
  #undrawn = new Set();
  #gone = [];
  #size = 0;

  constructor(api, plan) {
    this.#plan = plan;
    this.#feed = new Feed(api, plan, "Changes");
    const present = h("div.present", scrolling("Present rows", this.#head, this.#body));
    this.element = h("div", this.#title, present, h("h3.subheading", "Changes"), this.#feed.element);
  }

  take(delivery, isLive) {
    this.#feed.take(delivery, isLive);
    const key = JSON.stringify(delivery.key);
    let line = this.#lines.get(key);
    // A reader who joined late can hear of a row that it never saw enter.
    const isWhole = this.#size === this.#lines.size;
    if (delivery.kind === "leave") {
      if (line || !isWhole) this.#size--;
      if (line?.element) this.#gone.push(line.element);
      this.#undrawn.delete(line);
      this.#lines.delete(key);
      return;
    }
    if (!line && (isWhole || delivery.kind === "enter")) this.#size++;
    if (!line && this.#lines.size < MOST_ROWS) this.#lines.set(key, (line = {}));
    if (line) this.#undrawn.add(Object.assign(line, { delivery, isLive }));
  }

  endReplay() {
    this.#feed.endReplay();
  }

  draw() {
    for (const element of this.#gone.splice(0)) element.remove();
    for (const line of this.#undrawn) {
      if (!this.#columns) this.#head.append(headings((this.#columns = keyedColumns(this.#plan, line.delivery))));
      line.element ??= this.#body.appendChild(h("tr"));
      cells(this.#columns, line.delivery).forEach((cell, at) => {
        if (at === 0 && line.delivery.partial) cell.append(partialBadge());
        const old = line.element.children[at];
        if (old?.textContent === cell.textContent) return;
        cell.classList.toggle("fresh", line.isLive);
        if (old) old.replaceWith(cell);
        else line.element.append(cell);
      });
    }
    this.#undrawn.clear();
    const part = this.#size > this.#lines.size ? `, of which ${number(this.#lines.size)} are shown` : "";
    this.#title.textContent = `${count(this.#size, "row")} now${part}`;
    this.#feed.draw();
  }
}
