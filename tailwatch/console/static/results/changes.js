// What an event changed in its resource.

import { h } from "../widgets/dom.js";
import { clipped, count } from "../widgets/format.js";
import { differences } from "./differences.js";
import { asText } from "./values.js";

const MOST_SHOWN = 30;
const LONGEST = 300;
const MOVES_WITH_EVERY_EVENT = "updated_at";

/** @returns {import("./differences.js").Change[]} */
export function changesOf({ previous, resource }) {
  return previous ? differences(previous, resource).filter(({ path }) => path !== MOVES_WITH_EVERY_EVENT) : [];
}

export function changeList(changes, most = MOST_SHOWN) {
  const side = (tag, value, other) => {
    const text = asText(value) === asText(other) ? JSON.stringify(value) : asText(value); // tell 1 from "1"
    return value == null ? h("span.muted", "null") : h(tag, clipped(text || '""', LONGEST));
  };
  const what = ({ before, after, inList }) => {
    if (!inList) return [side("del", before, after), h("span.muted", " → "), side("ins", after, before)];
    return [h("span.muted", inList), inList === "added" && [" ", side("ins", after)], inList === "removed" && [" ", side("del", before)]];
  };
  const item = (change) => h("li", h("code", change.path), " ", what(change));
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
