// Values over time, as stacked bars or as lines. The pointer or the arrow keys pick a slot to read.

import { h, svg } from "../widgets/dom.js";
import { clipped, moment, number } from "../widgets/format.js";
import { timeMarks, valueMarks } from "./axes.js";

const HEIGHT = 220;
const MARGIN = { top: 22, right: 16, bottom: 26, left: 48 };
const GAP = 12;
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/**
 * @typedef {object} Plot
 * @property {{time: number, values: number[]}[]} slots In order of time, with a value or none for each series.
 * @property {string[]} series
 * @property {number} step The duration of a slot.
 * @property {number} from
 * @property {number} to
 * @property {boolean} stacked
 * @property {number} [seam] Where the replay ended.
 */

export class Chart {
  /** @type {?Plot} */
  #plot = null;
  #picked = null;
  #x;
  #canvas;
  #legend = h("ul.legend");
  #reading = h("div.reading", { role: "status" });

  constructor(label) {
    this.#canvas = svg("svg", {
      role: "img",
      tabindex: 0,
      height: HEIGHT,
      "aria-label": `${label}. The left and right arrow keys read its values.`,
      onpointermove: (event) => this.#pointAt(event.clientX - this.#canvas.getBoundingClientRect().left),
      onpointerleave: () => this.#pick(null),
      onblur: () => this.#pick(null),
      onkeydown: (event) => this.#pressed(event),
    });
    this.element = h("div.chart", this.#canvas, this.#reading, this.#legend);
    new ResizeObserver(() => this.#draw()).observe(this.element);
  }

  /** @param {Plot} plot */
  show(plot) {
    this.#plot = plot;
    this.#legend.replaceChildren(...(plot.series.length > 1 ? plot.series.map((name, at) => h("li", swatch(at), clipped(name, 40))) : []));
    this.#draw();
  }

  #draw() {
    const width = this.#canvas.clientWidth;
    if (!this.#plot || !width) return;
    const { slots, step, from, to, stacked, seam } = this.#plot;
    const [right, bottom] = [width - MARGIN.right, HEIGHT - MARGIN.bottom];
    const marks = valueMarks(slots.flatMap(({ values }) => (stacked ? values.reduce((a, b) => a + b, 0) : values)));
    const x = (this.#x = (time) => MARGIN.left + ((time - from) / (to - from)) * (right - MARGIN.left));
    const y = (value) => bottom - ((value - marks[0]) / (marks.at(-1) - marks[0])) * (bottom - MARGIN.top);
    const slotWidth = x(from + step) - x(from);
    const picked = slots.find(({ time }) => time === this.#picked);
    this.#canvas.replaceChildren(
      ...marks.flatMap((value) => [
        svg("line.grid", { x1: MARGIN.left, x2: right, y1: y(value), y2: y(value) }),
        svg("text", { x: MARGIN.left - 8, y: y(value) + 4, "text-anchor": "end" }, compact.format(value)),
      ]),
      ...timeMarks(from, to, width / 100).map(({ time, text }) =>
        svg("text", { x: Math.min(x(time), width - 26), y: HEIGHT - 8, "text-anchor": "middle" }, text),
      ),
      picked ? svg("rect.picked", { x: x(picked.time), y: MARGIN.top, width: Math.max(slotWidth, 2), height: bottom - MARGIN.top }) : "",
      ...(stacked ? bars(slots, x, y, slotWidth) : lines(this.#plot, x, y, slotWidth)),
      ...(seam > from ? seamAt(x(seam), bottom) : []),
    );
  }

  #pointAt(left) {
    const distance = ({ time }) => Math.abs(this.#x(time + this.#plot.step / 2) - left);
    if (this.#plot?.slots.length) this.#pick(this.#plot.slots.reduce((a, b) => (distance(b) < distance(a) ? b : a)));
  }

  #pressed(event) {
    const [by, slots] = [{ ArrowLeft: -1, ArrowRight: 1 }[event.key], this.#plot?.slots ?? []];
    if (event.key === "Escape") this.#pick(null);
    if (!by || !slots.length) return;
    event.preventDefault();
    const at = slots.findIndex(({ time }) => time === this.#picked);
    this.#pick(at < 0 ? slots.at(-1) : (slots[at + by] ?? slots[at]));
  }

  #pick(slot) {
    if ((slot?.time ?? null) === this.#picked) return;
    this.#picked = slot?.time ?? null;
    this.#draw();
    if (!slot) return this.#reading.replaceChildren();
    const line = (value, at) => h("div.row.apart", h("span", swatch(at), clipped(this.#plot.series[at], 40)), h("strong", number(value)));
    this.#reading.replaceChildren(h("div.muted", moment(slot.time)), ...slot.values.flatMap(line));
    const [left, room] = [this.#x(slot.time), this.#reading.offsetWidth];
    const beside = left > room + MARGIN.left ? left - room - GAP : this.#x(slot.time + this.#plot.step) + GAP;
    this.#reading.style.left = `${Math.min(beside, this.#canvas.clientWidth - room)}px`;
  }
}

const swatch = (at) => h(`span.swatch.series-${at}`);

function bars(slots, x, y, slotWidth) {
  const width = Math.min(Math.max(slotWidth * 0.8, 2), 56);
  return slots.flatMap(({ time, values }) => {
    let total = 0;
    return values.flatMap((value, at) => {
      const [base, top] = [y(total), y((total += value))];
      const height = Math.max(base - top, value ? 1 : 0);
      return svg(`rect.bar.series-${at}`, { x: x(time) + (slotWidth - width) / 2, y: base - height, width, height });
    });
  });
}

function lines({ slots, series }, x, y, slotWidth) {
  return series.flatMap((_, at) => {
    const points = slots.filter(({ values }) => at in values).map(({ time, values }) => [x(time) + slotWidth / 2, y(values[at])]);
    return [
      svg(`polyline.series-${at}`, { points: points.join(" ") }),
      ...points.map(([cx, cy]) => svg(`circle.series-${at}`, { cx, cy, r: 2.5 })),
    ];
  });
}

function seamAt(x, bottom) {
  return [
    svg("line.seam", { x1: x, x2: x, y1: 4, y2: bottom }),
    svg("text", { x: x - 6, y: 13, "text-anchor": "end" }, "replay"),
    svg("text.live", { x: x + 6, y: 13 }, "live"),
  ];
}
