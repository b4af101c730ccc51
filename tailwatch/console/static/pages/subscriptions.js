// The viewer's durable subscriptions, and how each is doing.

import { addressOf } from "../shell/address.js";
import { h } from "../widgets/dom.js";
import { clipped } from "../widgets/format.js";
import { pageHeading, records } from "../widgets/layout.js";
import { refreshing } from "../widgets/refreshing.js";
import { empty } from "../widgets/states.js";
import { amount, asOutdated, sinkBadge, stateOf, withProgress } from "./health.js";
import { parkedDeliveries } from "./parked.js";

const COLUMNS = [
  {
    title: "Name",
    cell: ({ name, query }) => [
      h("a.name", { href: addressOf("subscription", { name }) }, name),
      h("code.glimpse", clipped(query.sessionql, 200)),
    ],
  },
  { title: "State", cell: stateOf },
  { title: "Lag", numeric: true, cell: ({ progress }) => progress.lag },
  { title: "Deliveries", numeric: true, cell: ({ progress }) => amount(progress.deliveries) },
  { title: "State entries", numeric: true, cell: ({ progress }) => amount(progress.stateEntries) },
  {
    title: "Sinks",
    cell: ({ progress, sinks }) =>
      progress.sinks?.length ? h("span.row", progress.sinks.map((sink) => sinkBadge(sink, `${sink.name}: `))) : h("span.muted", sinks.join(", ") || "none"),
  },
];

export function subscriptionsPage(context) {
  const { api } = context;
  const fetchAll = async () => withProgress(api, (await api.get("v1/subscriptions")).subscriptions);
  const write = (kind) => h(`a.button.${kind}`, { href: addressOf("query") }, "Write a query");
  const none = () => empty("No subscriptions yet", "Write a query, backtest it, and save it. It then runs with nobody connected.", write("primary"));
  const list = refreshing(api.signal, fetchAll, (all, isOutdated) =>
    h("div.card", all.length ? records("Subscriptions", COLUMNS, isOutdated ? all.map(asOutdated) : all) : none()),
  );
  return h(
    "div.page.stack",
    pageHeading("Subscriptions", "Your durable subscriptions. They run with nobody connected, and send to sinks."),
    list.element,
    parkedDeliveries(context),
  );
}
