// What an event changed in its resource.

import { isNested } from "../api/json.js";
import { pathPart } from "../editor/samples.js";
import { h } from "../widgets/dom.js";
import { clipped, count } from "../widgets/format.js";
import { asText } from "./values.js";

const MOST_SHOWN = 30;
const LONGEST = 300;
const MOVES_WITH_EVERY_EVENT = "updated_at";

/** @returns {{path: string, before: any, after: any}[]} */
export function changesOf({ previous, resource }) {
  return previous ? differences(previous, resource, "").filter(({ path }) => path !== MOVES_WITH_EVERY_EVENT) : [];
}

function differences(before, after, path) {
  if (!isNested(before) || !isNested(after) || Array.isArray(before) !== Array.isArray(after)) {
    return JSON.stringify(before ?? null) === JSON.stringify(after ?? null) ? [] : [{ path, before, after }];
  }
  const own = (holder, name) => (Object.hasOwn(holder, name) ? holder[name] : null);
  return [...new Set([...Object.keys(before), ...Object.keys(after)])].flatMap((name) => {
    const below = Array.isArray(after) ? `${path}[${name}]` : `${path}${path && "."}${pathPart(name)}`;
    return differences(own(before, name), own(after, name), below);
  });
}

export function changeList(changes, most = MOST_SHOWN) {
  const side = (tag, value, other) => {
    const text = asText(value) === asText(other) ? JSON.stringify(value) : asText(value); // tell 1 from "1"
    return value == null ? h("span.muted", "null") : h(tag, clipped(text || '""', LONGEST));
  };
  const item = ({ path, before, after }) =>
    h("li", h("code", path), " ", side("del", before, after), h("span.muted", " → "), side("ins", after, before));
  const more = changes.length > most && h("li.muted", `and ${count(changes.length - most, "more change")}`);
  return h("ul.changes", changes.slice(0, most).map(item), more);
}

/** The changes of an event, or why it has none. */
export function whatChanged(row, most) {
  if (row.sessionId) return h("code", clipped(asText(row.payload), LONGEST));
  const changes = changesOf(row);
  if (changes.length) return changeList(changes, most);
  if (row.event.operation !== "updated") return null;
  return h("span.muted", row.previous ? "Nothing changed" : "No earlier state is known");
}
