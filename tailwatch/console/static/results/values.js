// One value of a row, as it is shown in a cell.

import { isNested } from "../api/json.js";
import { addressOf } from "../shell/address.js";
import { badge } from "../widgets/controls.js";
import { h } from "../widgets/dom.js";
import { clipped, timeElement } from "../widgets/format.js";

const LONGEST = 160;
const TIMESTAMP = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z$/;
const TONES = new Map(
  Object.entries({
    good: ["created", "confirmed", "live", "resolved", "sent"],
    info: ["enter", "proposed", "replaying", "waiting"],
    warning: ["late", "paused", "partial", "pending", "held"],
    danger: ["deleted", "rejected", "stopped", "firing", "matched", "parked", "discarded"],
  }).flatMap(([tone, words]) => words.map((word) => [word, tone])),
);

/** A badge for one of the API's own words: an operation, a kind of delivery, a status or a state. */
export const wordBadge = (word) => badge(word, TONES.get(word));

/** A badge for a row that rests on less history than its query needs. */
export const partialBadge = () => h("span", { title: "The log does not reach back far enough for this row, so no pager is told of it." }, " ", wordBadge("partial"));

export const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value ?? null));

export function shown(value) {
  if (value == null) return h("span.muted", "null");
  if (typeof value === "string" && TIMESTAMP.test(value) && Date.parse(value)) return timeElement(value);
  return h(isNested(value) ? "code" : "span", clipped(asText(value), LONGEST));
}

export function nameOf({ id, data, reporter }) {
  return [data?.name, reporter?.local_resource_id].find((name) => name && typeof name === "string") ?? id;
}

export function resourceLink(id, text = id) {
  return h("a", { href: addressOf("resource", { id }), title: `The history of ${id}` }, clipped(text, LONGEST));
}

export const linkTo = (resource) => resourceLink(resource.id, nameOf(resource));

/** A session's events are all `updated`, so their type says more. */
export const whatHappened = ({ event, sessionId }) => (sessionId ? badge(event.type) : wordBadge(event.operation));
