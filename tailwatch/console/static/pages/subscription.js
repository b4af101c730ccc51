// One durable subscription: its health, its definition and its deliveries.

import { subscriptionPath } from "../api/http.js";
import { openInEditor } from "../editor/drafts.js";
import { queryBlock } from "../editor/highlight.js";
import { Live } from "../results/live.js";
import { addressOf, goTo } from "../shell/address.js";
import { button, field, select } from "../widgets/controls.js";
import { confirmThen, openDialog } from "../widgets/dialog.js";
import { h, redraw } from "../widgets/dom.js";
import { moment, sentence } from "../widgets/format.js";
import { card, facts, figures, pageHeading, table } from "../widgets/layout.js";
import { refreshing } from "../widgets/refreshing.js";
import { awaited, notice, reporting } from "../widgets/states.js";
import { LinkedAlert } from "./linked_alert.js";
import { amount, asOutdated, sinkBadge, stateOf, withProgress } from "./health.js";
import { parkedDeliveries } from "./parked.js";

const PAUSES = { "1h": "1 hour", "8h": "8 hours", "1d": "1 day", "7d": "7 days", "": "Until I end it" };
const SINK_COLUMNS = [
  { title: "Sink", cell: ({ name }) => h("span", name) },
  { title: "Health", cell: (sink) => [sinkBadge(sink), sink.failingSince && ` since ${moment(sink.failingSince)}`, sink.cause && `: ${sink.cause}`] },
  { title: "Waiting", numeric: true, cell: ({ backlog }) => amount(backlog) },
  { title: "Firing", numeric: true, cell: ({ firing }) => amount(firing) },
  { title: "Parked", numeric: true, cell: ({ parked }) => amount(parked) },
];

export function subscriptionPage(context) {
  const { api, params, language, capabilities } = context;
  const name = params.get("name") ?? "";
  const path = subscriptionPath(name);
  const back = h("a.back", { href: addressOf("subscriptions") }, "← Subscriptions");
  const owner = params.get("owner");
  if (owner && owner !== capabilities.principal) {
    const refusal = notice("warning", `This alert is from a subscription of ${owner}, and only its owner can open it. You are signed in as ${capabilities.principal}.`);
    return h("div.page.stack", back, pageHeading(name), refusal);
  }
  const linked = LinkedAlert.namedBy(params);
  const [actions, trouble, definition, rest] = [h("div.row"), h("div"), h("div"), h("div.stack")];
  let defined = null;

  const fetchOne = async () => (await withProgress(api, [await api.get(path)]))[0];
  const health = refreshing(api.signal, fetchOne, (subscription, isOutdated) => {
    const { progress, ...unchanging } = subscription;
    if (defined !== (defined = JSON.stringify(unchanging))) {
      redraw(actions, actionsFor(subscription));
      redraw(definition, definitionCard(subscription, language));
    }
    if (!rest.firstChild) rest.append(parkedDeliveries(context, name), card("Deliveries", deliveries(context, path, linked)));
    return healthOf(isOutdated ? asOutdated(subscription) : subscription);
  });

  function actionsFor({ origin, paused, query, parameters, secretParameters }) {
    const editing = origin === "api" ? { name, principal: capabilities.principal } : undefined;
    const edit = () => openInEditor({ query: query.sessionql, parameters, secretNames: secretParameters, editing });
    const unpause = reporting(trouble, () => api.request("DELETE", `${path}/pause`).then(health.refresh));
    const remove = () =>
      confirmThen(`Delete ${name}?`, "Its state is removed, and its open alerts are resolved.", "Delete", () =>
        api.request("DELETE", path).then(() => goTo("subscriptions")),
      );
    return [
      button(origin === "api" ? "Edit" : "Open in the editor", edit),
      paused ? button("End the pause", unpause, { icon: "play" }) : button("Pause alerts…", askHowLong, { icon: "pause" }),
      origin === "api" && button("Delete…", remove, { kind: "danger" }),
    ];
  }

  function askHowLong() {
    const [length, refusal] = [select(Object.entries(PAUSES), "1h"), h("div")];
    const onsubmit = reporting(refusal, async () => {
      await api.request("PUT", `${path}/pause`, length.value ? { for: length.value } : {});
      dialog.close();
      await health.refresh();
    });
    const hint = "The subscription goes on, but its sinks hear only of alerts that are resolved.";
    const submit = h("div.row.end", h("button.primary", { type: "submit" }, "Pause"));
    const dialog = openDialog("Pause alerts", h("form.stack", { onsubmit }, field("For", length, hint), refusal, submit));
    length.focus();
  }

  return h("div.page.stack", back, pageHeading(name, null, actions), trouble, linked?.element, health.element, definition, rest);
}

function healthOf(subscription) {
  const { progress, pausedUntil, sinks } = subscription;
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
    pausedUntil && notice("info", `Its alerts are paused until ${moment(pausedUntil)}.`),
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
      return new Live({ ...context, api }, explanation, { method: "GET", path: `${path}/deliveries` }, { follower: linked, restart: start }).element;
    };
    linked?.reset();
    redraw(element, awaited(live));
  }
  start();
  return element;
}
