// One durable subscription: its health, its pauses, its definition and its deliveries.

import { latestFates } from "../alerts/fates.js";
import { firingLink } from "../alerts/firing.js";
import { apiFor, notYours, whyAddress } from "../alerts/owners.js";
import { openPauseDialog, pausesCard } from "../alerts/pauses.js";
import { subscriptionPath } from "../api/http.js";
import { openInEditor } from "../editor/drafts.js";
import { queryBlock } from "../editor/highlight.js";
import { Live } from "../results/live.js";
import { addressOf, goTo } from "../shell/address.js";
import { button } from "../widgets/controls.js";
import { confirmThen } from "../widgets/dialog.js";
import { h, redraw } from "../widgets/dom.js";
import { moment, sentence } from "../widgets/format.js";
import { card, facts, figures, pageHeading, table } from "../widgets/layout.js";
import { refreshing } from "../widgets/refreshing.js";
import { awaited, notice, reporting } from "../widgets/states.js";
import { LinkedAlert } from "./linked_alert.js";
import { amount, asOutdated, sinkBadge, stateOf, withProgress } from "./health.js";
import { parkedDeliveries } from "./parked.js";

const SINK_COLUMNS = [
  { title: "Sink", cell: ({ name }) => h("span", name) },
  { title: "Health", cell: (sink) => [sinkBadge(sink), sink.failingSince && ` since ${moment(sink.failingSince)}`, sink.cause && `: ${sink.cause}`] },
  { title: "Waiting", numeric: true, cell: ({ backlog }) => amount(backlog) },
  { title: "Firing", numeric: true, cell: ({ firing }) => amount(firing) },
  { title: "Parked", numeric: true, cell: ({ parked }) => amount(parked) },
];

export function subscriptionPage(viewersContext) {
  const { params, language, capabilities, ownApi } = viewersContext;
  const [name, owner] = [params.get("name") ?? "", params.get("owner") || capabilities.principal];
  const path = subscriptionPath(name);
  const back = h("a.back", { href: addressOf("subscriptions") }, "← Subscriptions");
  const api = apiFor(viewersContext, owner);
  if (!api) return h("div.page.stack", back, pageHeading(name), notYours(viewersContext, owner));
  const context = { ...viewersContext, api };
  /** An operator can look at another's subscription and pause it, but not change it. */
  const isOwn = owner === capabilities.principal;
  const linked = LinkedAlert.namedBy(params, alertActions);
  const [firing, actions, trouble, definition, rest] = [h("div.row"), h("div.row"), h("div"), h("div"), h("div.stack")];
  let [defined, labels] = [null, undefined];

  async function fetchOne() {
    const subscription = await api.get(path);
    const [[withHealth], { pauses }] = await Promise.all([withProgress(api, [subscription]), api.get(`${path}/pauses`)]);
    return { subscription: withHealth, pauses };
  }

  const health = refreshing(api.signal, fetchOne, ({ subscription, pauses }, isOutdated) => {
    const { progress, ...unchanging } = subscription;
    if (defined !== (defined = JSON.stringify(unchanging))) {
      labels = subscription.alert?.labels;
      redraw(actions, actionsFor(subscription));
      redraw(definition, definitionCard(subscription, language));
      firing.hidden = !subscription.query.sessionql.startsWith("from resources");
      if (!firing.hidden && !firing.firstChild) firing.append(firingLink(ownApi, { subscription: name, owner }));
    }
    if (!rest.firstChild) rest.append(parkedDeliveries(context, name), latestFates(api, path), card("Deliveries", deliveries(context, path, linked)));
    const ending = ({ id }) => reporting(trouble, () => api.request("DELETE", `${path}/pauses/${id}`).finally(health.refresh));
    return [pausesCard(pauses, ending), healthOf(isOutdated ? asOutdated(subscription) : subscription)];
  });

  function pauseButton(text, keyLabel) {
    return button(text, () => openPauseDialog(api, { name, keyLabel, labels }, health.refresh), { icon: "pause" });
  }

  function alertActions({ key, keyLabel, resource }) {
    return [h("a.button.primary", { href: whyAddress(name, owner, key ?? resource) }, "Why"), keyLabel && pauseButton("Pause this alert…", keyLabel)];
  }

  function actionsFor({ origin, query, parameters, secretParameters }) {
    const mayChange = isOwn && origin === "api";
    const editing = mayChange ? { name, principal: owner } : undefined;
    const edit = () => openInEditor({ query: query.sessionql, parameters, secretNames: secretParameters, editing });
    const remove = () =>
      confirmThen(`Delete ${name}?`, "Its state is removed, and its open alerts are resolved.", "Delete", () =>
        api.request("DELETE", path).then(() => goTo("subscriptions")),
      );
    return [
      !query.sessionql.startsWith("from insights") && h("a.button", { href: whyAddress(name, owner) }, "Ask why…"),
      button(mayChange ? "Edit" : "Open in the editor", edit),
      pauseButton("Pause alerts…"),
      mayChange && button("Delete…", remove, { kind: "danger" }),
    ];
  }

  const whose = isOwn ? owner !== context.viewer.principal && `It belongs to your team ${owner}.` : `It belongs to ${owner}. As an operator you can look at it and pause it.`;
  return h("div.page.stack", back, pageHeading(name, whose, firing, actions), trouble, linked?.element, health.element, definition, rest);
}

function healthOf(subscription) {
  const { progress, sinks } = subscription;
  const numbers = figures([
    ["State", stateOf(subscription)],
    ["Lag", progress.lag],
    ["Deliveries", amount(progress.deliveries)],
    ["State entries", amount(progress.stateEntries)],
  ]);
  return [
    progress.state === "stopped" && notice("danger", "It has stopped. The last notice among its deliveries says why."),
    (progress.warnings ?? []).map(({ code, message }) => notice("warning", [h("code", code), " ", sentence(message)])),
    !sinks.length && notice("info", "It has no sink, so nobody is told when it fires. Its deliveries are only stored."),
    h("section.card", { "aria-label": "Health" }, h("div.padded", numbers), progress.sinks?.length > 0 && table("Sinks", SINK_COLUMNS, progress.sinks)),
  ];
}

function definitionCard({ query, parameters, secretParameters, origin, start, alert }, language) {
  const details = facts([
    ...Object.entries(parameters).map(([name, value]) => [`$${name}`, h("code", JSON.stringify(value))]),
    ...secretParameters.map((name) => [`$${name}`, h("span.muted", "secret")]),
    ["Defined in", origin === "api" ? "the API" : "the configuration, and changed only there"],
    ["Start", start],
    ["Severity", alert?.severity],
    ["Summary", alert?.summary],
    ["Labels", Object.entries(alert?.labels ?? {}).map(([name, value]) => `${name}=${value}`).join(", ") || null],
    ["Throttle", alert?.throttle && `${alert.throttle.messages} in ${alert.throttle.per}`],
    ["Runbook", alert?.runbook && runbookOf(alert.runbook)],
  ]);
  return card("Definition", h("div.padded.pair", queryBlock(query.sessionql, language), details));
}

/** A runbook URL with fields in it is not a link, since only a row can fill them in. */
function runbookOf(url) {
  return /^https?:\/\/[^{]*$/i.test(url) ? h("a", { href: url, target: "_blank", rel: "noreferrer" }, url) : h("code", url);
}

/**
 * Each start reads the definition again, since another client may have replaced it with a query of another shape.
 * A query with secret parameters cannot be explained without them, and one that has stopped may be refused.
 */
function deliveries(context, path, linked) {
  const element = h("div");
  let reading = null;
  function start() {
    reading?.abort();
    reading = new AbortController();
    const api = context.api.until(reading.signal);
    const live = async () => {
      const { query, parameters, secretParameters } = await api.get(path);
      const unexplained = (error) => (error.retryable === false ? null : Promise.reject(error));
      const explanation = secretParameters.length ? null : await api.post("v1/explain", { query, parameters }).catch(unexplained);
      linked?.reset(explanation?.plan);
      return new Live({ ...context, api }, explanation, { method: "GET", path: `${path}/deliveries${linked ? "?includeKeyLabel=true" : ""}` }, { follower: linked, restart: start }).element;
    };
    linked?.reset();
    redraw(element, awaited(live));
  }
  start();
  return element;
}
