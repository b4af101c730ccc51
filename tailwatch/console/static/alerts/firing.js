// How much is firing, in a few words. It is green only for a fresh, complete answer that has no firing alert.

import { addressOf } from "../shell/address.js";
import { h } from "../widgets/dom.js";
import { number } from "../widgets/format.js";
import { watching } from "../widgets/refreshing.js";

const URGENT = ["emergency", "fatal", "critical", "page", "error", "high", "major"];
const MILD = ["low", "minor", "info", "debug", "none"];

export function toneOf(severity) {
  const word = severity.toLowerCase();
  return URGENT.includes(word) ? "danger" : MILD.includes(word) ? "info" : "warning";
}

/** @returns {[text: string, tone: string]} */
function inBrief(answer, isOutdated) {
  const worst = answer?.counts.severities.find(({ firing }) => firing > 0);
  if (!worst) {
    if (isOutdated) return ["Alerts unknown", "warning"];
    if (!answer) return ["Checking alerts…", ""];
    return answer.complete ? ["Nothing firing", "good"] : ["Alerts incomplete", "warning"];
  }
  const more = answer.counts.firing - worst.firing;
  const doubt = isOutdated ? " · out of date" : answer.complete ? "" : " · incomplete";
  const tone = toneOf(worst.severity);
  return [`${number(worst.firing)} ${worst.severity}${more ? `, ${number(more)} more` : ""} firing${doubt}`, doubt && tone === "info" ? "warning" : tone];
}

/**
 * A link to the alerts, whose text follows their counts until the API's signal is aborted.
 * @param {{subscription?: string, owner?: string}} [filters]
 */
export function firingLink(ownApi, { subscription, owner } = {}) {
  const text = h("span");
  const link = h("a", { href: addressOf("alerts", { subscription, owner }) }, text);
  function show({ data, isOutdated }) {
    const [words, tone] = inBrief(data, isOutdated);
    link.className = `firing ${tone}`;
    text.textContent = words;
  }
  show({});
  watching(ownApi.signal, () => ownApi.get("v1/alerts", { limit: 0, state: "firing", subscription, principal: owner }), show);
  return link;
}
