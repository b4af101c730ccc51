// The latest ranking, with a bar for what it is sorted by.

import { h, redraw } from "../widgets/dom.js";
import { cells, headings, scrolling } from "../widgets/layout.js";
import { empty } from "../widgets/states.js";
import { columnsFor } from "./columns.js";
import { originsOf, stageOf } from "./origins.js";

/** @implements {import("./feed.js").Display} */
export class Ranking {
  #plan;
  #latest = null;
  #drawn = [];
  element = h("div.ranking");

  constructor(_api, plan) {
    this.#plan = plan;
  }

  take({ rows }, isLive) {
    this.#latest = { rows, isLive };
  }

  endReplay() {}

  draw() {
    if (!this.#latest) return;
    const [{ rows, isLive }, before] = [this.#latest, new Set(this.#drawn)];
    this.#latest = null;
    this.#drawn = rows.map((row) => JSON.stringify(row));
    if (!rows.length) return redraw(this.element, empty("The ranking is empty"));
    const place = { title: "Rank", cell: (row) => h("span.rank", rows.indexOf(row) + 1) };
    const columns = [place, ...columnsFor(this.#plan, rows[0]), ...this.#bars(rows)];
    const line = (row, at) => h(isLive && !before.has(this.#drawn[at]) ? "tr.fresh" : "tr", cells(columns, row));
    redraw(this.element, scrolling("Ranking", h("thead", headings(columns)), h("tbody", rows.map(line))));
  }

  #bars(rows) {
    const sortedBy = stageOf(this.#plan, "sort").keys[0].field;
    const [name] = [...(originsOf(this.#plan) ?? [])].find(([column, { source }]) => sortedBy && [column, source].includes(sortedBy)) ?? [];
    const sizeOf = (row) => (typeof row[name] === "number" ? Math.max(row[name], 0) : 0);
    const largest = Math.max(...rows.map(sizeOf));
    const cell = (row) => {
      const bar = h("div.meter");
      bar.style.width = `${(100 * sizeOf(row)) / largest}%`;
      return bar;
    };
    return largest > 0 ? [{ title: `${name}, as a bar`, unseen: true, cell }] : [];
  }
}
