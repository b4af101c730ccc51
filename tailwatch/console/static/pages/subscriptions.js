// The durable subscriptions of the viewer or of its team, and how each is doing.

import { reachableSubscriptions, subscriptionAddress } from "../alerts/owners.js";
import { addressOf } from "../shell/address.js";
import { h } from "../widgets/dom.js";
import { clipped, number } from "../widgets/format.js";
import { card, pageHeading, records } from "../widgets/layout.js";
import { refreshing } from "../widgets/refreshing.js";
import { awaited, empty } from "../widgets/states.js";
import { amount, asOutdated, sinkBadge, stateOf, withProgress } from "./health.js";
import { parkedDeliveries } from "./parked.js";

const MOST_OTHERS = 1000;
const COLUMNS = [
  {
    title: "Name",
    cell: ({ name, principal, query }) => [
      h("a.name", { href: subscriptionAddress(name, principal) }, name),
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

const OTHERS_COLUMNS = [
  { title: "Name", cell: ({ name, principal }) => h("a.name", { href: subscriptionAddress(name, principal) }, name) },
  { title: "Owner", cell: ({ principal }) => h("span", principal) },
];

/** Those that the viewer can open besides the listed ones: its other teams', its own, and for an operator everyone's. */
function otherSubscriptions(context) {
  return awaited(async () => {
    const others = (await reachableSubscriptions(context)).filter(({ principal }) => principal !== context.capabilities.principal);
    const more = others.length > MOST_OTHERS && h("p.footnote", `These are the first ${MOST_OTHERS} of ${number(others.length)}.`);
    return others.length > 0 && card("Other owners", [h("div.present", records("Other owners", OTHERS_COLUMNS, others.slice(0, MOST_OTHERS))), more]);
  });
}

export function subscriptionsPage(context) {
  const { api, viewer, capabilities } = context;
  const whose = capabilities === viewer ? "Your durable subscriptions" : `The durable subscriptions of your team ${capabilities.principal}`;
  const fetchAll = async () => withProgress(api, (await api.get("v1/subscriptions")).subscriptions);
  const write = (kind) => h(`a.button.${kind}`, { href: addressOf("query") }, "Write a query");
  const none = () => empty("No subscriptions yet", "Write a query, backtest it, and save it. It then runs with nobody connected.", write("primary"));
  const list = refreshing(api.signal, fetchAll, (all, isOutdated) =>
    h("div.card", all.length ? records("Subscriptions", COLUMNS, isOutdated ? all.map(asOutdated) : all) : none()),
  );
  return h(
    "div.page.stack",
    pageHeading("Subscriptions", `${whose}. They run with nobody connected, and send to sinks.`),
    list.element,
    parkedDeliveries(context),
    (viewer.operator || viewer.teams.length > 0) && otherSubscriptions(context),
  );
}
