// What Save would fire, resolve and keep. It is asked again whenever the form changes.

import { toneOf } from "../alerts/firing.js";
import { subscriptionPath } from "../api/http.js";
import { pause, whenLate } from "../api/waiting.js";
import { badge } from "../widgets/controls.js";
import { h, redraw } from "../widgets/dom.js";
import { clipped, count, moment, number, prose, sentence, timeElement } from "../widgets/format.js";
import { notice } from "../widgets/states.js";

const ASK_AFTER = 250;
/** Save waits this long for the answer. A slow one must not keep anyone from mending a rule. */
const LONGEST_WAIT = 4000;
const SAMPLE = 10;
const ALERTS = { fire: "Would fire", resolve: "Would resolve", pending: "Would be pending", keep: "Would keep" };
const DELIVERIES = { added: "Would have been added", dropped: "Would have been dropped", same: "The same" };

export class SaveDiff {
  #api;
  #onWait;
  #asked;
  #asking = null;
  /** The outcome in one line, which stays in sight beside the Save button. */
  headline = h("p.outcome", { role: "status" });
  element = h("section.stack.diff", { "aria-label": "What it would do" });

  /** @param {(isWaiting: boolean) => void} onWait Told whether Save should wait for the answer. */
  constructor(api, onWait) {
    [this.#api, this.#onWait] = [api, onWait];
  }

  /** @param {?{name: string, renames?: string, body: object}} change Null while the form has no name that can be saved. */
  async follow(change) {
    if (this.#asked === (this.#asked = JSON.stringify(change))) return;
    this.#asking?.abort();
    this.#asking = new AbortController();
    const api = this.#api.until(this.#asking.signal);
    if (!change) return this.#show("Give it a name to see what it would fire.");
    this.#show([h("span.spinner"), " Working out what it would do…"], null, true);
    await pause(ASK_AFTER, api.signal);
    const query = new URLSearchParams({ limit: SAMPLE, ...(change.renames && { renames: change.renames }) });
    const onLate = () => api.signal.aborted || this.#show([h("span.spinner"), " Still working out what it would do. You can save without knowing."]);
    try {
      const diff = await whenLate(api.post(`${subscriptionPath(change.name)}/diff?${query}`, change.body), LONGEST_WAIT, onLate);
      if (!api.signal.aborted) this.#show(headlineOf(diff), detailsOf(diff));
    } catch (error) {
      if (!api.signal.aborted) this.#show(`It is not known what it would do. ${sentence(error.message)}`);
    }
  }

  #show(headline, details, isWaiting = false) {
    redraw(this.headline, headline);
    redraw(this.element, details);
    this.element.hidden = !this.element.firstChild;
    this.#onWait(isWaiting);
  }
}

function headlineOf({ subscriptions: [change], notCompared }) {
  if (!change?.alerts && !change?.deliveries) {
    if (notCompared.length) return `It is not known what it would do. ${sentence(notCompared[0].message)}`;
    return change ? "No alert would fire or resolve." : "Nothing would change.";
  }
  const { alerts, deliveries } = change;
  const pending = alerts?.pending.count ? ` ${number(alerts.pending.count)} would be pending.` : "";
  const made = deliveries && count(deliveries.after, "delivery", "deliveries") + (change.change === "added" ? "" : `, in place of ${number(deliveries.before)}`);
  return [
    alerts && h("strong", `It would fire ${number(alerts.fire.count)}, resolve ${number(alerts.resolve.count)} and keep ${number(alerts.keep.count)}.${pending} `),
    deliveries && h("strong", `Since ${moment(deliveries.since)} it would have made ${made}.`),
  ];
}

function detailsOf({ subscriptions: [change], notCompared }) {
  const outcomes = (titles, found) => found && Object.entries(titles).map(([name, title]) => sampleOf(title, found[name]));
  const told = ({ name, change: what, fire, resolve }) => h("li", h("strong", name), `${what === "kept" ? "" : ` (${what})`} would be told of ${number(fire)} firing and ${number(resolve)} resolved.`);
  return [
    change && [outcomes(ALERTS, change.alerts), outcomes(DELIVERIES, change.deliveries)],
    change?.alerts && change.sinks.length > 0 && h("ul", change.sinks.map(told)),
    change?.notes.map((note) => h("p.hint", prose(note))),
    notCompared.map(({ message }) => notice("warning", `Not compared: ${sentence(message)}`)),
  ];
}

function sampleOf(title, { count: amount, sample }) {
  const item = ({ alert: { severity, summary }, formerAlert: was, time }) =>
    h(
      "li",
      badge(severity, toneOf(severity)),
      ` ${clipped(summary, 200)} `,
      time && h("span.muted", "at ", timeElement(time)),
      was && (was.severity !== severity || was.summary !== summary) && h("span.muted", ` (was ${was.severity}: ${clipped(was.summary, 200)})`),
    );
  const rest = amount > sample.length && h("li.muted", `And ${number(amount - sample.length)} more.`);
  return amount > 0 && h("div", h("h3", `${title}: ${number(amount)}`), h("ul", { "aria-label": title }, sample.map(item), rest));
}
