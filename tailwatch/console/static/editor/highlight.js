// A query as coloured lines, with an error or its warnings underlined.

import { h } from "../widgets/dom.js";
import { tokensOf } from "./tokens.js";

/** Converts the server's span, in code points from 1, to a range in UTF-16 units from 0. */
export function rangeOf(text, { line, column, length }) {
  const lineStart = text.split("\n").slice(0, line - 1).reduce((sum, each) => sum + each.length + 1, 0);
  const points = [...text.slice(lineStart)];
  const units = (count) => lineStart + points.slice(0, count).join("").length;
  const [start, end] = [units(column - 1), units(column - 1 + length)];
  if (text.slice(start, end).trim()) return { start, end };
  // The error is about missing text, so mark the text before it.
  const before = text.slice(0, start).trimEnd();
  return { start: Math.max(before.search(/\S+$/), 0), end: before.length };
}

/**
 * @param {{start: number, end: number}[]} [marks] What is underlined.
 * @param {"fault" | "doubt"} [style] "fault" marks an error, and "doubt" a warning.
 */
export function highlightedLines(text, language, marks = [], style = "fault") {
  const edges = [...new Set(marks.flatMap((mark) => [mark.start, mark.end]))].sort((a, b) => a - b);
  const lines = [h("div.line")];
  for (const { kind, start, end } of tokensOf(text, language)) {
    const cuts = [start, ...edges.filter((cut) => cut > start && cut < end), end];
    for (let at = 1; at < cuts.length; at++) {
      const isMarked = marks.some((mark) => cuts[at - 1] >= mark.start && cuts[at] <= mark.end);
      text.slice(cuts[at - 1], cuts[at]).split("\n").forEach((piece, index) => {
        if (index) lines.push(h("div.line"));
        if (piece) lines.at(-1).append(h(`span.t-${kind}.${isMarked ? style : ""}`, piece));
      });
    }
  }
  return lines;
}

export const queryBlock = (text, language) => h("div.code", highlightedLines(text.trim(), language));
