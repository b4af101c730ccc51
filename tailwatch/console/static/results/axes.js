// Choose round values for the ticks on a chart's axes.

import { DAY, HOUR, MINUTE, SECOND, TIMES } from "../widgets/format.js";

const TIME_STEPS = [
  ...[1, 5, 15, 30].map((n) => n * SECOND),
  ...[1, 2, 5, 15, 30].map((n) => n * MINUTE),
  ...[1, 3, 6, 12].map((n) => n * HOUR),
  ...[1, 2, 7, 30, 365].map((n) => n * DAY),
];

/** The shortest round span that cuts `length` into at most so many parts. */
export const timeStep = (length, parts) => TIME_STEPS.find((step) => length / step <= parts) ?? Math.ceil(length / parts);

/** Rounds a time down to a multiple of `step`, in the viewer's time zone. */
export function roundDown(time, step) {
  const offset = new Date(time).getTimezoneOffset() * MINUTE;
  return Math.floor((time - offset) / step) * step + offset;
}

export function timeMarks(from, to, most) {
  const step = timeStep(to - from, most);
  const marks = [];
  for (let time = roundDown(from, step); time <= to; time += step) {
    const isDay = step >= DAY || roundDown(time, DAY) === time;
    if (time >= from) marks.push({ time, text: TIMES[isDay ? "day" : step < MINUTE ? "second" : "minute"].format(time) });
  }
  return marks;
}

/** Returns ticks whose range includes zero and all the values. */
export function valueMarks(values) {
  const [low, high] = [Math.min(0, ...values), Math.max(0, ...values)];
  const rough = Math.max((high - low || 1) / 4, values.every(Number.isInteger) ? 1 : 0);
  const step = [1, 2, 5, 10].map((n) => n * 10 ** Math.floor(Math.log10(rough))).find((each) => each >= rough);
  const first = Math.floor(low / step);
  return Array.from({ length: Math.max(Math.ceil(high / step) - first, 1) + 1 }, (_, at) => (first + at) * step);
}
