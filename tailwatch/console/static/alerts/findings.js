// What a rule made of one resource: the verdict, and then the terms, timers, group and attempts that it rests on.

import { shown, wordBadge } from "../results/values.js";
import { badge } from "../widgets/controls.js";
import { h } from "../widgets/dom.js";
import { prose, timeElement } from "../widgets/format.js";
import { card, facts, records } from "../widgets/layout.js";

const STAGES = { having: "where, afterwards", unless: "not, before step" };

/** Neither truth is good or bad in itself, so neither is green or red. */
function truthOf({ value, tried = true }) {
  if (!tried) return badge("not tried");
  return value == null ? badge("unknown", "warning") : badge(String(value), value ? "info" : "");
}

function termItem(term) {
  const { text, values = {}, terms = [], element, withheld } = term;
  const read = Object.entries(values).map(([name, value]) => h("li", h("code.muted", name), " is ", h("code.value", JSON.stringify(value))));
  return h(
    "li",
    h("div.term", truthOf(term), h("code", element != null && `[${element}] `, text)),
    (read.length > 0 || withheld) && h("ul.read", read, withheld && h("li.muted", "Some values are withheld: they could reveal a secret, or are too many.")),
    terms.length > 0 && h("ul.terms", terms.map(termItem)),
  );
}

function conditionsCard(conditions) {
  const headingOf = ({ stage, step, name, eventId }) => [STAGES[stage] ?? stage, step, name, eventId && `on ${eventId}`].filter(Boolean).join(" ");
  const stages = [...Map.groupBy(conditions, headingOf)].map(([heading, terms]) => h("div", h("h3.muted", heading), h("ul.terms", terms.map(termItem))));
  return card("Conditions", h("div.padded.stack", stages));
}

const TIMER_COLUMNS = [
  { title: "Timer", cell: ({ kind, text }) => h("p", h("code", kind), text && [" ", h("code.muted", text)]) },
  { title: "Since", cell: ({ since }) => since && timeElement(since) },
  { title: "Due", cell: ({ due }) => due && timeElement(due) },
  { title: "State", cell: ({ elapsed, due }) => (elapsed ? badge(due ? "elapsed" : "elapsed earlier", "info") : badge(due ? "running" : "not started", "warning")) },
];

const happening = ({ operation, time, eventId }) => h("p", wordBadge(operation), " ", timeElement(time), " ", h("code.muted", eventId));

const ATTEMPT_COLUMNS = [
  { title: "Outcome", cell: ({ outcome }) => wordBadge(outcome) },
  { title: "Its events", cell: ({ events }) => events.map(happening) },
  { title: "Deadline", cell: ({ deadline }) => timeElement(deadline) },
  { title: "Ended by", cell: ({ endedBy }) => endedBy && happening(endedBy) },
];

function groupCard({ key, member, values, window }) {
  const state = window && (window.closed ? "closed" : "still open") + (window.partial ? ", and partly removed by retention" : "");
  const details = facts([
    ["Key", key.length > 0 && h("code", JSON.stringify(key))],
    ["This resource", member ? "counts in it" : "does not count in it"],
    ["Window", window && [timeElement(window.start), " to ", timeElement(window.end), ` (${state})`]],
    ...(values ? Object.entries(values).map(([name, value]) => [name, shown(value)]) : [["Values", "none, since it is empty"]]),
  ]);
  return card("Group", h("div.padded", details));
}

/** @param {any} actions What the viewer can do next. They go below the verdict. */
export function findingCards({ resource, state, verdict, since, event, rank, conditions = [], timers = [], group, attempts = [] }, actions) {
  const about = [resource.type, resource.workspaceId, resource.origin !== "kessel" && resource.origin, resource.deleted && "deleted"].filter(Boolean).join(" · ");
  const heading = h("div.row", wordBadge(state), h("h2", resource.id), h("span.muted", about));
  const details = facts([["Since", since && timeElement(since)], ["Rank", rank], ["Last event", event && happening(event)]]);
  return [
    h("section.card.padded.stack", { "aria-label": "Verdict" }, heading, h("p.finding", prose(verdict)), details, actions),
    conditions.length > 0 && conditionsCard(conditions),
    group && groupCard(group),
    attempts.length > 0 && card("Attempts", records("Attempts", ATTEMPT_COLUMNS, attempts)),
    timers.length > 0 && card("Timers", records("Timers", TIMER_COLUMNS, timers)),
  ];
}
