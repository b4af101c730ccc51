// What /v1/explain says of a query.

import { queryBlock } from "../editor/highlight.js";
import { h } from "../widgets/dom.js";
import { count, sentence } from "../widgets/format.js";
import { facts, records } from "../widgets/layout.js";

export function boundInBrief({ entries, decidedByData }) {
  if (entries === 0) return "Keeps no state";
  return `${decidedByData ? "State grows with the data, to at most" : "Keeps at most"} ${count(entries, "entry", "entries")}`;
}

export function planPanel({ shape, bound, cost, queryHash, source, stages }, language) {
  const columns = [
    { title: "Stage", cell: ({ text }) => queryBlock(text, language) },
    { title: "Gives", cell: ({ outputType }) => outputType },
    { title: "Indexes", cell: ({ indexes }) => indexes.join(", ") },
    { title: "Notes", cell: ({ notes }) => notes.map(sentence).join(" ") },
  ];
  const summary = facts([["Shape", shape], ["State bound", sentence(bound.words)], ["Work", sentence(cost.words)], ["Query hash", h("code", queryHash)]]);
  return h("div.plan", h("div.padded", summary), records("Stages", columns, [source, ...stages]));
}
