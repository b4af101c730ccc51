// The latest windows as a chart, above the feed of their rows.

import { select } from "../widgets/controls.js";
import { h } from "../widgets/dom.js";
import { MINUTE, parseDuration } from "../widgets/format.js";
import { Chart } from "./chart.js";
import { Feed } from "./feed.js";
import { columnOf, originsOf, stageOf } from "./origins.js";
import { asText } from "./values.js";

const MOST_WINDOWS = 120;
const MOST_ROWS_EACH = 200;
const LEAST_SLOTS = 12;
const MOST_SERIES = 6;
const ADDITIVE = ["count", "count_if", "sum"];

/** @implements {import("./feed.js").Display} */
export class Windows {
  #feed;
  #origins;
  #step;
  #timeColumn;
  #chart = new Chart("A chart of the windows");
  #heading = h("div.subheading.row.apart");
  #note = h("p.footnote");
  #measure = null;
  /** @type {Map<number, object[]>} The rows of each window, by its time. */
  #windows = new Map();
  #lastReplayed;
  #hasChanged = false;

  constructor(api, plan) {
    const { size, every } = stageOf(plan, "window");
    this.#step = parseDuration(every ?? size);
    this.#origins = originsOf(plan);
    this.#timeColumn = columnOf(this.#origins, "window.start") ?? columnOf(this.#origins, "window.end");
    this.#feed = new Feed(api, plan);
    this.#chart.element.hidden = true;
    this.element = h("div", this.#heading, this.#chart.element, this.#note, this.#feed.element);
  }

  take(delivery, isLive) {
    this.#feed.take(delivery, isLive);
    const time = Date.parse(delivery.row[this.#timeColumn] ?? delivery.time);
    // A window that is counted only in part would look like a dip.
    if (delivery.kind !== "row" || delivery.partial || Number.isNaN(time)) return;
    if (!this.#windows.has(time)) this.#windows.set(time, []);
    if (this.#windows.size > MOST_WINDOWS) this.#windows.delete(this.#windows.keys().next().value);
    const rows = this.#windows.get(time);
    if (rows.length <= MOST_ROWS_EACH) rows.push(delivery.row);
    this.#hasChanged = true;
  }

  endReplay() {
    this.#feed.endReplay();
    this.#lastReplayed = [...this.#windows.keys()].at(-1);
    this.#hasChanged = true;
  }

  draw() {
    this.#feed.draw();
    if (!this.#hasChanged || !this.#windows.size) return;
    this.#hasChanged = false;
    this.#measure ??= this.#offerMeasures();
    if (!this.#measure) return;
    const isCut = [...this.#windows.values()].some((rows) => rows.length > MOST_ROWS_EACH);
    this.#note.textContent = isCut ? `The chart has only the first ${MOST_ROWS_EACH} groups of each window.` : "";
    this.#chart.element.hidden = false;
    this.#chart.show(this.#plot());
  }

  #offerMeasures() {
    const rows = [...this.#windows.values()].flat();
    const isMeasure = ([name, { isKey }]) => !isKey && rows.some((row) => typeof row[name] === "number");
    const names = [...this.#origins].filter(isMeasure).map(([name]) => name);
    if (!names.length) return null;
    const onchange = ({ target }) => {
      this.#measure = target.value;
      this.#chart.show(this.#plot());
    };
    const by = this.#origins.get(this.#timeColumn)?.path.replace(".", " ") ?? "the time at which each window closed";
    const choice = names.length > 1 && select(names.map((name) => [name, name]), names[0], { "aria-label": "Measure", onchange });
    this.#heading.replaceChildren(h("h3", choice ? `By ${by}` : `${names[0]}, by ${by}`), choice || "");
    return names[0];
  }

  /** Plots a series for each of the largest groups, and one for the rest if their values can be summed. */
  #plot() {
    const measure = this.#measure;
    const keys = [...this.#origins].filter(([, { isKey, path }]) => isKey && !path?.startsWith("window.")).map(([name]) => name);
    const groupOf = (row) => keys.map((name) => asText(row[name])).join(" · ") || measure;
    const measured = (rows) => rows.slice(0, MOST_ROWS_EACH).filter((row) => typeof row[measure] === "number");
    const all = [...this.#windows.values()].flatMap(measured);
    const stacked = ADDITIVE.includes(this.#origins.get(measure).aggregate) && all.every((row) => row[measure] >= 0);
    const sizes = [...Map.groupBy(all, groupOf)].map(([name, rows]) => [name, rows.reduce((sum, row) => sum + Math.abs(row[measure]), 0)]);
    const series = sizes.sort((a, b) => b[1] - a[1]).slice(0, MOST_SERIES).map(([name]) => name).sort();
    const slots = [...this.#windows].map(([time, rows]) => {
      const values = [];
      for (const row of measured(rows)) {
        const at = series.indexOf(groupOf(row));
        if (stacked) values[at < 0 ? MOST_SERIES : at] = (values[at < 0 ? MOST_SERIES : at] ?? 0) + row[measure];
        else if (at >= 0) values[at] = row[measure];
      }
      return { time, values };
    });
    const gaps = slots.slice(1).map(({ time }, at) => time - slots[at].time);
    const step = this.#step || (gaps.length ? Math.min(...gaps) : MINUTE); // the step is unknown if it is a parameter
    const to = slots.at(-1).time + 2 * step;
    const others = stacked && sizes.length > MOST_SERIES ? ["all others"] : [];
    const from = Math.min(slots[0].time, to - LEAST_SLOTS * step);
    return { slots, series: [...series, ...others], step, from, to, stacked, seam: this.#lastReplayed + step };
  }
}
