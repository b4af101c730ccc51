// Deliveries that a sink finally failed to take: send them again, or give up on them.

import { wordBadge } from "../results/values.js";
import { button } from "../widgets/controls.js";
import { confirmThen } from "../widgets/dialog.js";
import { h } from "../widgets/dom.js";
import { count, number, sentence, timeElement } from "../widgets/format.js";
import { card, records } from "../widgets/layout.js";
import { refreshing } from "../widgets/refreshing.js";
import { notice, reporting } from "../widgets/states.js";

const LISTED = 50;

const deliveries = (amount) => count(amount, "delivery", "deliveries");
const sum = (answers, name) => answers.reduce((all, answer) => all + answer[name], 0);

/** Says what became of the first attempt. Only what a sink has taken is called sent. */
function resendOutcome(answers, asked) {
  const [taken, sent, parked, waiting] = ["count", "sent", "parked", "waiting"].map((name) => sum(answers, name));
  const causes = [...new Set(answers.map(({ cause }) => cause).filter(Boolean))];
  const amounts = [
    ["Refused, and parked again", parked],
    ["Not delivered yet, and waiting for another attempt", waiting],
    ["Dropped, since the grants no longer allow it", taken - sent - parked - waiting],
    ["Not resent, since it is no longer parked or its sink cannot be used", asked - taken],
    ["Sent", sent],
  ];
  const said = amounts.filter(([, amount]) => amount > 0).map(([what, amount]) => `${what}: ${deliveries(amount)}.`);
  if (causes.length) said.push(sentence(`the cause: ${causes.join("; ")}`));
  return notice(parked ? "danger" : sent >= asked ? "info" : "warning", said.join(" "));
}

/**
 * The list is empty while nothing is parked. Actions name the listed deliveries: for a principal who sees
 * everything, a name alone would also choose other principals' deliveries.
 */
export function parkedDeliveries({ api, capabilities }, subscription) {
  const outcome = h("div");
  const fetchParked = () => api.get("v1/parked", { subscription, limit: LISTED });
  const { element, refresh } = refreshing(api.signal, fetchParked, draw);

  /** @returns {Promise<object[]>} The server's answer for each sink. */
  function takeOut(verb, chosen) {
    const ask = ([sink, some]) => api.post(`v1/parked/${verb}`, { sink, deliveryIds: some.map(({ deliveryId }) => deliveryId) });
    return Promise.all([...Map.groupBy(chosen, (each) => each.sink)].map(ask));
  }

  async function resend(chosen) {
    outcome.replaceChildren(notice("info", "Resending…"));
    outcome.replaceChildren(resendOutcome(await takeOut("resend", chosen), chosen.length));
    await refresh();
    outcome.scrollIntoView({ block: "nearest" });
  }

  async function discardNow(chosen) {
    outcome.replaceChildren(notice("info", `Discarded: ${deliveries(sum(await takeOut("discard", chosen), "count"))}.`));
    await refresh();
  }

  function actions(chosen, words, kind, which = "") {
    const question = `Discard ${deliveries(chosen.length)}?`;
    const discard = () => confirmThen(question, "The sink will never get what is discarded.", "Discard", () => discardNow(chosen));
    return [
      button(`Resend${words}`, reporting(outcome, () => resend(chosen)), { kind, label: `Resend${words}${which}` }),
      button(`Discard${words}`, discard, { kind, label: `Discard${words}${which}` }),
    ];
  }

  function draw({ total, parked }) {
    if (!total) return null;
    const owner = ({ principal }) => (principal === capabilities.principal ? "" : ` (${principal})`);
    const columns = [
      { title: "Parked", cell: ({ parkedAt }) => timeElement(parkedAt) },
      { title: "Subscription", cell: (each) => h("span", each.subscription + owner(each)) },
      { title: "Sink", cell: ({ sink }) => h("span", sink) },
      { title: "Delivery", cell: ({ summary, kind, seq }) => [wordBadge(kind), " ", summary ?? `number ${seq}`] },
      { title: "Cause", cell: ({ cause }) => cause },
      { title: "Actions", unseen: true, numeric: true, cell: (each) => actions([each], "", "quiet.small", ` ${each.subscription} ${each.seq}`) },
    ];
    const more = total > parked.length && h("p.footnote", `These are the oldest ${parked.length} of ${number(total)}.`);
    const list = h("div.present", records("Parked deliveries", columns, parked));
    return card("Parked deliveries", [list, more], actions(parked, more ? " these" : " all"));
  }

  return h("div.stack", outcome, element);
}
