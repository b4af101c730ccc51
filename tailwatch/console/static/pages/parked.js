// Deliveries that a sink finally failed to take: send them again, or give up on them.

import { wordBadge } from "../results/values.js";
import { button } from "../widgets/controls.js";
import { confirmThen } from "../widgets/dialog.js";
import { h } from "../widgets/dom.js";
import { count, number, timeElement } from "../widgets/format.js";
import { card, records } from "../widgets/layout.js";
import { refreshing } from "../widgets/refreshing.js";
import { notice, reporting } from "../widgets/states.js";

const LISTED = 50;

/**
 * The list is empty while nothing is parked. Actions name the listed deliveries: for a principal who sees
 * everything, a name alone would also choose other principals' deliveries.
 */
export function parkedDeliveries({ api, capabilities }, subscription) {
  const outcome = h("div");
  const fetchParked = () => api.get("v1/parked", { subscription, limit: LISTED });
  const { element, refresh } = refreshing(api.signal, fetchParked, draw);

  async function takeOut(verb, chosen) {
    let done = 0;
    for (const [sink, some] of Map.groupBy(chosen, (each) => each.sink)) {
      done += (await api.post(`v1/parked/${verb}`, { sink, deliveryIds: some.map(({ deliveryId }) => deliveryId) })).count;
    }
    outcome.replaceChildren(notice("info", `${verb === "resend" ? "Sent again" : "Discarded"}: ${count(done, "delivery", "deliveries")}.`));
    await refresh();
  }

  function actions(chosen, words, kind, which = "") {
    const question = `Discard ${count(chosen.length, "delivery", "deliveries")}?`;
    const discard = () => confirmThen(question, "The sink will never get what is discarded.", "Discard", () => takeOut("discard", chosen));
    return [
      button(`Resend${words}`, reporting(outcome, () => takeOut("resend", chosen)), { kind, label: `Resend${words}${which}` }),
      button(`Discard${words}`, discard, { kind, label: `Discard${words}${which}` }),
    ];
  }

  function draw({ total, parked }) {
    if (!total) return null;
    const owner = ({ principal }) => (principal === capabilities.principal ? "" : ` (${principal})`);
    const columns = [
      { title: "Parked", cell: ({ parkedAt }) => timeElement(parkedAt) },
      { title: "Subscription", cell: (each) => each.subscription + owner(each) },
      { title: "Sink", cell: ({ sink }) => sink },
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
