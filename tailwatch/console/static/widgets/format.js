// Numbers, times and spans, as people read them. Times are in the browser's zone.

import { h } from "./dom.js";

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;
const UNITS = { d: DAY, h: HOUR, m: MINUTE, s: SECOND, ms: 1 };

const numbers = new Intl.NumberFormat("en", { maximumFractionDigits: 3 });
const dates = (options) => new Intl.DateTimeFormat("en", { hourCycle: "h23", ...options });
const CLOCK = { hour: "2-digit", minute: "2-digit" };
const DATE = { month: "short", day: "numeric" };
export const TIMES = {
  second: dates({ ...CLOCK, second: "2-digit" }),
  minute: dates(CLOCK),
  day: dates(DATE),
  whole: dates({ ...DATE, ...CLOCK, second: "2-digit" }),
  otherYear: dates({ year: "numeric", ...DATE, ...CLOCK }),
};

export const number = (value) => numbers.format(value);

export const count = (amount, one, many = `${one}s`) => `${number(amount)} ${amount === 1 ? one : many}`;

export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1) + (/[.?]$/.test(text) ? "" : ".");

/** @returns {number} Milliseconds, or NaN if it is no duration of the query language. */
export function parseDuration(text) {
  const [, amount, unit] = /^(\d+)(ms|[smhd])$/.exec(text) ?? [];
  return amount * UNITS[unit];
}

export function duration(milliseconds) {
  const [unit, size] = Object.entries(UNITS).find(([, each]) => milliseconds >= 2 * each || milliseconds === each) ?? ["ms", 1];
  return `${Math.round(milliseconds / size)} ${unit === "m" ? "min" : unit}`;
}

/** A span for use in a sentence, such as "7 days". It is rounded down, unless very little is lacking. */
export function inWords(milliseconds) {
  const [unit, size] = Object.entries({ day: DAY, hour: HOUR, minute: MINUTE }).find(([, each]) => milliseconds >= 2 * each) ?? ["second", SECOND];
  return count(Math.floor(milliseconds / size + 0.05), unit);
}

export function moment(time) {
  const [date, now] = [new Date(time), new Date()];
  if (date.toDateString() === now.toDateString()) return TIMES.second.format(date);
  return (date.getFullYear() === now.getFullYear() ? TIMES.whole : TIMES.otherYear).format(date);
}

export const timeElement = (timestamp) => h("time", { datetime: timestamp, title: timestamp }, moment(timestamp));

/** One of the server's sentences, with its timestamps in the browser's zone and its `quoted terms` as code. A "string" is a user's text, and stays as it is. */
export function prose(text) {
  const parts = text.split(/(`(?:"(?:[^"\\]|\\.)*"|[^`"])+`|"(?:[^"\\…]|\\.)*["…]|\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z)/);
  const marked = (part) => (part.startsWith("`") ? h("code", part.slice(1, -1)) : !part.startsWith('"') && Date.parse(part) ? timeElement(part) : part);
  return parts.map((part, at) => (at % 2 ? marked(part) : part));
}

export const clipped = (text, length) => (text.length > length ? `${text.slice(0, length)}…` : text);
