// The columns of a table of rows.

import { addressOf } from "../shell/address.js";
import { h } from "../widgets/dom.js";
import { clipped, number } from "../widgets/format.js";
import { whatChanged } from "./changes.js";
import { columnOf, isField, originsOf, stageOf } from "./origins.js";
import { linkTo, resourceLink, shown, whatHappened, wordBadge } from "./values.js";

/** @typedef {{title: string, numeric?: boolean, minor?: boolean, cell: (row: object) => any}} Column */

export const RESOURCE_COLUMNS = [
  { title: "Resource", cell: ({ resource }) => linkTo(resource) },
  { title: "Type", cell: ({ resource }) => shown(resource.type) },
  { title: "Workspace", cell: ({ resource }) => shown(resource.workspace_id) },
];

const WHOLE_ROWS = {
  events: [{ title: "Event", cell: whatHappened }, ...RESOURCE_COLUMNS, { title: "Changed", cell: (row) => whatChanged(row, 2) }],
  resources: [...RESOURCE_COLUMNS, { title: "Data", cell: ({ resource }) => shown(resource.data) }],
  insights: [
    { title: "Status", cell: ({ insight }) => wordBadge(insight.status) },
    { title: "Statement", cell: ({ insight }) => insightLink(insight) },
    { title: "Namespace", cell: ({ insight }) => insight.namespace },
  ],
};

function insightLink({ insightId, statement }) {
  return h("a", { href: addressOf("insights", { id: insightId }) }, clipped(statement ?? "(forgotten)", 160));
}

/** @returns {Column[]} The columns for rows like `first`. `plan` is null if it is not known. */
export function columnsFor(plan, first) {
  const origins = originsOf(plan);
  if (!origins && !stageOf(plan, "match")) return WHOLE_ROWS[plan.source];
  if (!origins) return Object.keys(first).map((step) => ({ title: step, cell: (row) => stepCell(row[step]) }));
  return Object.keys(first).map((name) => ({
    title: name,
    numeric: typeof first[name] === "number",
    minor: name === columnOf(origins, "window.end") && Boolean(columnOf(origins, "window.start")),
    cell: (row) => valueCell(row[name], origins.get(name)),
  }));
}

const stepCell = (step) => (step.insight ? insightLink(step.insight) : [whatHappened(step), " ", linkTo(step.resource)]);

function valueCell(value, origin) {
  if (typeof value === "string" && (isField(origin, "resource.id") || isField(origin, "previous.id"))) return resourceLink(value);
  return typeof value === "number" && origin?.aggregate ? number(value) : shown(value);
}
