// Deliveries with their times, and what became of each at each sink.

import { wordBadge } from "../results/values.js";
import { button } from "../widgets/controls.js";
import { h } from "../widgets/dom.js";
import { number, prose, timeElement } from "../widgets/format.js";
import { card, records } from "../widgets/layout.js";
import { refreshing } from "../widgets/refreshing.js";

export const FATES_TITLE = "What became of the deliveries";
const LIMITS = [10, 50, 250, 1000];
const PERIOD = 5000;

/** A delivery that was sent at once needs no sentence. */
function fateAt({ sink, fate, detail, at }) {
  const isPlain = fate === "sent" && !at;
  return h("li", h("span.row", h("strong", sink), wordBadge(fate), at && timeElement(at)), !isPlain && h("span.muted", prose(detail)));
}

const COLUMNS = [
  { title: "Time", cell: ({ time }) => timeElement(time) },
  { title: "Delivery", cell: ({ kind, summary, beforeEdit }) => h("p", wordBadge(kind), " ", summary, beforeEdit && h("span.muted", " (before an edit)")) },
  { title: "At each sink", cell: ({ sinks }) => (sinks.length ? h("ul.fates", sinks.map(fateAt)) : h("span.muted", "It had no sink.")) },
];

export const fatesTable = (deliveries) => records("Fates", COLUMNS, deliveries);

/** A subscription's latest deliveries. All that are shown are read again, since their fates change. */
export function latestFates(api, path) {
  let step = 0;
  const fetchFates = async (limit = LIMITS[step]) => ({ limit, ...(await api.get(`${path}/fates`, { limit })) });
  const { element, refresh } = refreshing(api.signal, fetchFates, draw, PERIOD);

  function draw({ limit, deliveries, nextCursor }) {
    if (!deliveries.length && !nextCursor) return null;
    const showMore = () => {
      step = LIMITS.indexOf(limit) + 1;
      refresh();
    };
    const more = limit < LIMITS.at(-1) ? button("Show older deliveries", showMore) : `These are the latest ${number(deliveries.length)}. Ask why for those of one resource.`;
    return card(FATES_TITLE, [h("div.present", fatesTable(deliveries)), nextCursor && h("div.footnote", h("span", more))]);
  }

  return element;
}
