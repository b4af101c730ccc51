// The columns of a table of rows.

import { addressOf } from "../shell/address.js";
import { h } from "../widgets/dom.js";
import { clipped, number } from "../widgets/format.js";
import { whatChanged } from "./changes.js";
import { columnOf, isField, originsOf, stageOf } from "./origins.js";
import { asText, linkTo, resourceLink, shown, whatHappened, wordBadge } from "./values.js";

const UUID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i;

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
    cell: (row) => valueCell(row[name], origins.get(name), origins),
  }));
}

const stepCell = (step) => (step.insight ? insightLink(step.insight) : [whatHappened(step), " ", linkTo(step.resource)]);

/**
 * The columns for a view's deliveries. The key gets one of its own, unless the row already shows all of its parts.
 * @returns {Column[]} Their cells take a delivery, which as a `leave` may have only its key.
 */
export function keyedColumns(plan, { key, row }) {
  const origins = originsOf(plan);
  const keyCell = (each) => (typeof each.key === "string" ? idLink(each.key, origins) : h("span", [each.key].flat().map(asText).join(" · ")));
  const ofRow = (keyTakesFirst) =>
    columnsFor(plan, row).map((column, at) => ({ ...column, cell: (each) => (each.row ? column.cell(each.row) : keyTakesFirst && at === 0 && keyCell(each)) }));
  if (!origins || key === null) return ofRow(true);
  if (typeof key === "string") {
    const showsId = [...origins.values()].some(({ path }) => path === "resource.id");
    return showsId ? ofRow(true) : [...ofRow(false), { title: "Resource", cell: keyCell }];
  }
  const showsKey = [...origins.values()].filter(({ isKey }) => isKey).length >= key.length;
  return showsKey ? ofRow(true) : [{ title: "Group", cell: keyCell }, ...ofRow(false)];
}

const isName = (origin) => isField({ path: origin?.path ?? origin?.preferred }, "reporter.local_resource_id");

/** Where the row names the resource, a UUID only has to tell namesakes apart, and its end is enough for that. */
function idLink(id, origins) {
  const isNamed = [...(origins?.values() ?? [])].some(isName);
  return isNamed && UUID.test(id) ? resourceLink(id, `…${id.slice(-8)}`) : resourceLink(id);
}

function valueCell(value, origin, origins) {
  if (typeof value === "string" && (isField(origin, "resource.id") || isField(origin, "previous.id"))) return idLink(value, origins);
  if (typeof value === "string" && isName(origin)) return h("a", { href: addressOf("resources", { text: value }), title: "Find it" }, clipped(value, 160));
  return typeof value === "number" && origin?.aggregate ? number(value) : shown(value);
}
