// Headings, cards, tables and lists of facts.

import { h } from "./dom.js";

export function pageHeading(title, detail, ...actions) {
  return h("div.page-heading", h("div", h("h1", title), detail && h("p.muted", detail)), h("div.row", actions));
}

export function card(title, content, ...actions) {
  return h("section.card", { "aria-label": title }, h("div.card-heading", h("h2", title), h("div.row", actions)), content);
}

/** A phone leaves out a `minor` column. */
const classesOf = ({ numeric, minor }) => (numeric ? ".numeric" : "") + (minor ? ".minor" : "");

/** @param {{title: string, numeric?: boolean, minor?: boolean, unseen?: boolean}[]} columns */
export function headings(columns) {
  const heading = (column) => h(`th${classesOf(column)}`, { scope: "col" }, column.unseen ? h("span.unseen", column.title) : column.title);
  return h("tr", columns.map(heading));
}

/** @param {{numeric?: boolean, minor?: boolean, cell: (item: any) => any}[]} columns */
export const cells = (columns, item) => columns.map((column) => h(`td${classesOf(column)}`, {}, column.cell(item)));

/** Wraps a table so that it scrolls sideways, also by keyboard, if it is too wide. */
export function scrolling(label, ...parts) {
  return h("div.scroll", { tabindex: 0, role: "group", "aria-label": label }, h("table", { "aria-label": label }, parts));
}

export function table(label, columns, items) {
  return scrolling(label, h("thead", headings(columns)), h("tbody", items.map((item) => h("tr", cells(columns, item)))));
}

/** A table whose every column matters. On a phone each row is a block, with its cells named. */
export function records(label, columns, items) {
  const element = table(label, columns, items);
  element.classList.add("records");
  for (const cell of element.querySelectorAll("td")) {
    const { title, unseen } = columns[cell.cellIndex];
    if (!unseen) cell.dataset.title = title;
  }
  return element;
}

/** @param {[name: string, value: any][]} pairs Pairs without a value are left out. */
export function facts(pairs) {
  return h("dl.facts", pairs.map(([name, value]) => value != null && value !== false && [h("dt", name), h("dd", {}, value)]));
}

export function figures(pairs) {
  return h("dl.figures", pairs.map(([name, value]) => h("div", h("dt", name), h("dd", {}, value))));
}

export const jsonBlock = (value) => h("pre.code", { tabindex: 0 }, JSON.stringify(value, null, 2));
