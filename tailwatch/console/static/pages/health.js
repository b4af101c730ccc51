// A durable subscription's state, lag and sinks, in a word or two.

import { wordBadge } from "../results/values.js";
import { badge } from "../widgets/controls.js";
import { h } from "../widgets/dom.js";
import { SECOND, count, duration, number } from "../widgets/format.js";

const KEEPING_UP = 3; // seconds; the clock of a quiet log moves about once a second

/** Adds `progress` to each subscription. A lag of a few clock ticks counts as none. */
export async function withProgress(api, subscriptions) {
  const all = (await api.get("v1/progress")).subscriptions;
  return subscriptions.map((each) => {
    const found = all.find(({ name }) => name === each.name) ?? { state: "unknown" };
    const lag = found.lagSeconds == null ? "–" : found.lagSeconds < KEEPING_UP ? "none" : duration(found.lagSeconds * SECOND);
    return { ...each, progress: { ...found, lagSeconds: undefined, lag } };
  });
}

/** Marks the state and the sinks' health as unknown, for a subscription whose progress is out of date. */
export function asOutdated({ progress, ...subscription }) {
  const sinks = progress.sinks?.map((sink) => ({ ...sink, isOutdated: true }));
  return { ...subscription, progress: { ...progress, state: "unknown", lag: "–", sinks } };
}

export const stateOf = ({ progress, paused }) =>
  h("span.row", wordBadge(progress.state), paused && wordBadge("paused"), progress.warnings && badge(count(progress.warnings.length, "warning"), "warning"));

export const amount = (value) => (value == null ? "–" : number(value));

export function sinkBadge({ failingSince, parked, paused, backlog, cause, isOutdated }, prefix = "") {
  if (isOutdated) return badge(`${prefix}unknown`);
  if (failingSince) return badge(`${prefix}failing`, "danger");
  if (parked) return badge(`${prefix}${number(parked)} parked`, "warning");
  if (cause) return badge(`${prefix}partly refused`, "warning");
  if (paused) return badge(`${prefix}paused`, "warning");
  return backlog ? badge(`${prefix}${number(backlog)} waiting`, "info") : badge(`${prefix}healthy`, "good");
}
