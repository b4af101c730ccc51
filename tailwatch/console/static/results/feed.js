// Deliveries as they come, newest first, with a line where the replay ended. The rows of a sorted window keep their order.

import { h } from "../widgets/dom.js";
import { number, timeElement } from "../widgets/format.js";
import { cells, headings, scrolling } from "../widgets/layout.js";
import { columnsFor, keyedColumns } from "./columns.js";
import { detailsButton } from "./details.js";
import { columnOf, originsOf, stageOf } from "./origins.js";
import { partialBadge, wordBadge } from "./values.js";

const MOST_ROWS = 300;

/**
 * Every display of results has this interface. `take` must be cheap, since `draw` is called only a few times a second.
 * @typedef {object} Display
 * @property {HTMLElement} element
 * @property {(delivery: object, isLive: boolean) => void} take
 * @property {() => void} endReplay
 * @property {() => void} draw
 */

export class Feed {
  #api;
  #plan;
  #head = h("thead");
  #body = h("tbody");
  #more = h("p.footnote");
  #columns = null;
  #undrawn = [];
  #taken = 0;
  /** The line that was drawn last, and the sorted window that it belongs to, if any. */
  #latest = {};

  constructor(api, plan, label = "Deliveries") {
    this.#api = api;
    this.#plan = plan;
    this.element = h("div.feed", scrolling(label, this.#head, this.#body), this.#more);
  }

  take(delivery, isLive) {
    this.#taken++;
    this.#undrawn.push({ delivery, isLive });
    if (this.#undrawn.length > 2 * MOST_ROWS) this.#undrawn.splice(0, MOST_ROWS);
  }

  endReplay() {
    this.#undrawn.push({ isSeam: true });
  }

  draw() {
    const items = this.#undrawn.splice(0).slice(-MOST_ROWS);
    const first = items.find(({ delivery }) => delivery?.row && delivery.kind !== "late")?.delivery;
    if (first && !this.#columns) {
      this.#columns = this.#columnsLike(first);
      this.#head.append(headings(this.#columns));
    }
    for (const item of items) {
      const [line, window] = [this.#line(item), this.#sortedWindowOf(item.delivery)];
      if (window && window === this.#latest.window) this.#latest.line.after(line);
      else this.#body.prepend(line);
      this.#latest = { line, window };
    }
    while (this.#body.children.length > MOST_ROWS) this.#body.lastChild.remove();
    for (const cell of this.#body.querySelectorAll("[colspan]")) cell.colSpan = this.#columns?.length ?? 1;
    if (this.#taken > MOST_ROWS) this.#more.textContent = `Only the latest ${MOST_ROWS} of ${number(this.#taken)} are kept here.`;
  }

  /** Names the window of a row, if the query sorts each window's rows. They all come together, the first in rank first. */
  #sortedWindowOf(delivery) {
    if (delivery?.kind !== "row" || !stageOf(this.#plan, "window") || !stageOf(this.#plan, "sort")) return null;
    const origins = originsOf(this.#plan);
    return delivery.row[columnOf(origins, "window.start") ?? columnOf(origins, "window.end")] ?? delivery.time ?? delivery.globalSeq;
  }

  #columnsLike({ row, key, time }) {
    const isView = key !== undefined;
    const hasOwnTime = Boolean(columnOf(originsOf(this.#plan), "window.start"));
    const when = { title: "Time", cell: (each) => (each.time ? timeElement(each.time) : h("span.muted", "at the start")) };
    const order = { title: "Seq", cell: ({ seq }) => h("span.muted", number(seq)) };
    return [
      { ...(time || this.#plan?.isTimed ? when : order), minor: hasOwnTime },
      ...(isView
        ? [{ title: "Change", cell: ({ kind }) => wordBadge(kind) }, ...keyedColumns(this.#plan, { key, row })]
        : columnsFor(this.#plan, row).map((column) => ({ ...column, cell: (each) => each.row && column.cell(each.row) }))),
      { title: "Details", unseen: true, numeric: true, cell: (each) => detailsButton(this.#api, this.#plan, { row: {}, ...each }) },
    ];
  }

  #line({ delivery, isLive, isSeam }) {
    const across = (...content) => h("td", { colspan: 1 }, content);
    if (isSeam) return h("tr.seam", across(h("span", "↑ Live"), h("span", "Replay ended here"), h("span", "History ↓")));
    const { kind, row, rows, key } = delivery;
    if (kind === "late") return h("tr", across(wordBadge(kind), ` Event ${row.eventId} came too late to be counted.`));
    if (rows || !this.#columns) return h("tr", across(wordBadge(kind), " ", h("code", JSON.stringify(rows ?? key).slice(0, 300))));
    const line = h(isLive ? "tr.fresh" : "tr", { "data-seq": delivery.seq }, cells(this.#columns, delivery));
    if (delivery.partial) line.querySelector("td:not(.minor)").append(partialBadge());
    return line;
  }
}
