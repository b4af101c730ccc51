// A field for a time. It takes a duration, a time of day or a date in the browser's zone, or a timestamp.

import { h } from "./dom.js";
import { parseDuration } from "./format.js";

const LOCAL = /^(?:(\d{4})-(\d\d)-(\d\d))?[ T]?(?:(\d\d?):(\d\d)(?::(\d\d)(?:\.(\d{3}))?)?)?$/;
const ZONED = /^\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d)$/i;
const HINTS = { past: "how long ago, such as 90m, or a time, such as 03:10 or 2027-01-09 03:10", future: "a delay, such as 2h, or a time, such as 22:00 or 2027-01-09 22:00" };

function localText(time) {
  const shifted = new Date(time - new Date(time).getTimezoneOffset() * 60_000);
  return shifted.toISOString().slice(0, 19).replace("T", " ");
}

/**
 * @param {1 | -1} direction Whether a duration or a time of day lies after `base`, or before it.
 * @returns {number} NaN if the text is no time.
 */
function timeOf(text, direction, base) {
  if (ZONED.test(text)) return Date.parse(text.replace(" ", "T"));
  const parts = LOCAL.exec(text);
  if (!parts) return new Date(base + direction * parseDuration(text)).getTime();
  const [year, month, day, ...clock] = parts.slice(1).map((part) => Number(part ?? 0));
  const date = year ? new Date(year, month - 1, day) : new Date(base);
  if (clock[0] > 23 || clock[1] > 59 || clock[2] > 59 || (year && (date.getMonth() !== month - 1 || date.getDate() !== day))) return NaN;
  date.setHours(...clock);
  if (!year && (date - base) * direction < 0) date.setDate(date.getDate() + direction);
  return date.getTime();
}

export class TimeInput {
  #direction;
  /** The timestamp that the field's text stands for, which may be more exact than that text. */
  #known = {};

  /** @param {"past" | "future"} tense */
  constructor(tense, { value, ...attributes } = {}) {
    this.#direction = tense === "past" ? -1 : 1;
    this.hint = `Write ${HINTS[tense]}.`;
    const placeholder = tense === "past" ? "now, 90m or 03:10" : "now";
    this.element = h("input.time", { placeholder, title: this.hint, autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...attributes });
    this.set(value);
  }

  /** @param {?string} [value] A timestamp. Other text is shown as it is, and is judged when it is read. */
  set(value) {
    const time = ZONED.test(value ?? "") ? Date.parse(value) : NaN;
    this.element.value = Number.isNaN(time) ? (value ?? "") : localText(time);
    this.#known = Number.isNaN(time) ? {} : { text: this.element.value, value };
  }

  /**
   * Puts the time that was understood into the field, so that it stays the same when it is read again.
   * @returns {string | undefined} A timestamp, or nothing for the present. It throws if the text is no time.
   */
  read(base = Date.now()) {
    const text = this.element.value.trim();
    if (text === this.#known.text) return this.#known.value;
    if (["", "now"].includes(text.toLowerCase())) return undefined;
    const time = timeOf(text, this.#direction, base);
    if (Number.isNaN(time)) throw new Error(`“${text}” is not a time. ${this.hint}`);
    const value = new Date(time).toISOString();
    this.set(value);
    return value;
  }
}
