// What is firing or pending, the most severe first. An answer that is incomplete or out of date never looks like a quiet one.

import { toneOf } from "../alerts/firing.js";
import { apiFor, subscriptionAddress, whyAddress } from "../alerts/owners.js";
import { openPauseDialog, pauseInWords } from "../alerts/pauses.js";
import { addressOf, goTo } from "../shell/address.js";
import { badge, button, field, select } from "../widgets/controls.js";
import { h, newId, redraw } from "../widgets/dom.js";
import { MINUTE, clipped, count, duration, number, sentence, timeElement } from "../widgets/format.js";
import { pageHeading } from "../widgets/layout.js";
import { refreshing } from "../widgets/refreshing.js";
import { empty, notice } from "../widgets/states.js";

const PAGE = 50;
const PERIOD = 5000;
const MOST_NAMED = 5;
const STATES = { "": "Firing and pending", firing: "Firing", pending: "Pending" };
const SEVERITIES = ["critical", "warning", "info"];

export function alertsPage(context) {
  const { ownApi, params, viewer } = context;
  const filters = Object.fromEntries(["state", "severity", "subscription", "owner"].map((name) => [name, params.get(name) || undefined]));
  const cursor = params.get("cursor");
  const isFiltered = Object.values(filters).some(Boolean);
  const [form, outcome] = [new FilterForm(viewer, filters, isFiltered), h("div")];
  const list = refreshing(ownApi.signal, fetchAlerts, draw, PERIOD);

  async function fetchAlerts() {
    const { owner, ...rest } = filters;
    try {
      // The minute is part of the data, so that the ages are drawn again.
      return { ...(await ownApi.get("v1/alerts", { ...rest, principal: owner, limit: PAGE, cursor })), minute: Math.floor(Date.now() / MINUTE) };
    } catch (error) {
      if (error.code === "cursor_mismatch") location.replace(addressOf("alerts", filters)); // the link was another viewer's
      throw error;
    }
  }

  function pause({ subscription: name, principal, keyLabel, labels }) {
    openPauseDialog(apiFor(context, principal), { name, keyLabel, labels }, (set) => {
      redraw(outcome, notice("info", pauseInWords(name, set), h("a", { href: subscriptionAddress(name, principal) }, "See its pauses")));
      return list.refresh();
    });
  }

  function draw(answer, isOutdated) {
    const { alerts, counts, complete, nextCursor } = answer;
    form.offer(answer);
    const first = cursor && h("a.button", { href: addressOf("alerts", filters) }, "First page");
    const next = nextCursor && h("a.button", { href: addressOf("alerts", { ...filters, cursor: nextCursor }) }, "Next page");
    const items = alerts.map((alert) => alertItem(alert, apiFor(context, alert.principal) && (() => pause(alert))));
    return [
      !complete && incompleteNotice(answer),
      h(
        "section.card",
        { "aria-label": "Alerts" },
        counts.firing + counts.pending > 0 && tally(answer, isOutdated),
        items.length ? h("ul.alerts", items) : noAlerts(answer, isOutdated),
        (first || next) && h("div.footnote.row.end", first, next),
      ),
    ];
  }

  function noAlerts({ counts, complete }, isOutdated) {
    if (isOutdated) return empty("It is not known what is firing", "The last answer is out of date.");
    if (!complete) return empty("It is not known whether anything is firing", "The subscriptions that could be read have no alert here.");
    if (counts.firing + counts.pending > 0) return empty("The alerts are on other pages");
    if (isFiltered) return empty("No alert matches these filters", "Others may be firing.");
    return empty("Nothing is firing", "Each row of a saved view is an alert. Rules on events have no alerts that stay open: their deliveries are under Subscriptions.");
  }

  const whose = viewer.operator ? "Everyone's alerts" : viewer.teams.length ? "Your alerts and your teams'" : "Your alerts";
  const ask = h("a.button", { href: addressOf("why") }, "Why did something not fire?");
  return h("div.page.stack", pageHeading("Alerts", `${whose}, the most severe first.`, ask), form.element, outcome, list.element);
}

function tally({ counts: { firing, pending, severities }, complete }, isOutdated) {
  const amounts = `${complete ? "" : "At least "}${number(firing)} firing, ${number(pending)} pending${isOutdated ? ", when last known" : ""}`;
  const parts = severities.filter((each) => each.firing).map((each) => badge(`${number(each.firing)} ${each.severity}`, toneOf(each.severity)));
  return h("div.card-heading", h("h2", amounts), h("div.row", parts));
}

function incompleteNotice({ counts, incomplete }) {
  const named = incomplete.slice(0, MOST_NAMED);
  const item = ({ subscription, principal, message }) => h("li", h("a", { href: subscriptionAddress(subscription, principal) }, subscription), ` of ${principal ?? "the configuration"}: ${sentence(message)}`);
  const rest = counts.incomplete > named.length && h("li", `And ${number(counts.incomplete - named.length)} more.`);
  const text = `More may be firing than this list shows. ${count(counts.incomplete, "subscription")} could not be read in full:`;
  return h("div.notice.warning.incomplete", { role: "status" }, h("strong", text), h("ul", named.map(item), rest));
}

function sinceOf({ state, since, sinceIsExact, firesAt }) {
  const age = Date.now() - Date.parse(since);
  const began = [`${state} since `, timeElement(since), !sinceIsExact && " or earlier", age >= 2 * MINUTE && ` (${duration(age)})`];
  return h("span", began, firesAt && [", fires at ", timeElement(firesAt)]);
}

/** @param {?() => void} onPause Null if the viewer cannot open the alert's subscription. */
function alertItem(alert, onPause) {
  const { subscription, principal, key, state, severity, summary, description, labels, runbook, sinks, paused, pausedUntil } = alert;
  const own = addressOf("subscription", { name: subscription, owner: principal, key: alert.rows ? undefined : JSON.stringify(key) });
  const marks = [
    state === "pending" && badge("pending"),
    paused && badge(pausedUntil ? ["paused until ", timeElement(pausedUntil)] : "paused", "warning"),
    !sinks.length && badge("no sink"),
    Object.entries(labels).map(([name, value]) => h("code.muted", clipped(`${name}=${value}`, 80))),
  ];
  const actions = [
    onPause && h("a.button", { href: whyAddress(subscription, principal, key), "aria-label": `Why: ${summary}` }, "Why"),
    onPause && button("Pause…", onPause, { label: `Pause: ${summary}` }),
    /^https?:\/\//i.test(runbook ?? "") && h("a.button", { href: runbook, target: "_blank", rel: "noreferrer" }, "Runbook"),
  ];
  return h(
    state === "pending" ? "li.pending" : "li.open",
    h(`div.severity.${toneOf(severity)}`, badge(severity)),
    h(
      "div.wording",
      h("h3", clipped(summary, 300)),
      description && h("p.muted.description", clipped(description, 300).replaceAll("\n", " · ")),
      h("p.row.muted", sinceOf(alert), h("span", onPause ? h("a", { href: own }, subscription) : subscription, principal && ` of ${principal}`), marks),
    ),
    h("div.row", actions),
  );
}

/** The filters are in the address, so a change of one opens the page again. */
class FilterForm {
  #severity;
  #suggestions = { subscription: h("datalist", { id: newId() }), principal: h("datalist", { id: newId() }) };

  constructor({ principal, teams, operator }, filters, isFiltered) {
    const choice = (name, any, values) => select([["", any], ...[...new Set([...values, filters[name]].filter(Boolean))].map((each) => [each, each])], filters[name], { name });
    const typed = (name, list) => h("input", { name, value: filters[name], list: list.id, placeholder: "Any", autocomplete: "off", autocapitalize: "off" });
    this.#severity = choice("severity", "Any", SEVERITIES);
    const owner = operator ? typed("owner", this.#suggestions.principal) : choice("owner", "Any", [principal, ...teams]);
    const onchange = () => goTo("alerts", [...new FormData(form)].map(([name, value]) => [name, value.trim()]).filter(([, value]) => value));
    const form = h(
      "form.question",
      { onchange, onsubmit: (event) => event.preventDefault() },
      field("State", select(Object.entries(STATES), filters.state, { name: "state" })),
      field("Severity", this.#severity),
      field("Subscription", typed("subscription", this.#suggestions.subscription)),
      (operator || teams.length > 0 || filters.owner) && field("Owner", owner),
      isFiltered && h("a.button", { href: addressOf("alerts") }, "Clear the filters"),
      Object.values(this.#suggestions),
    );
    // On a phone the alerts come first, unless filters are hiding some.
    this.element = h("details.filters", { open: isFiltered || matchMedia("(min-width: 601px)").matches }, h("summary", "Filters"), form);
  }

  /** Adds the severities, subscriptions and owners of an answer to the choices. */
  offer({ alerts, counts }) {
    const add = (list, value) => value && ![...list.options].some((each) => each.value === value) && list.append(h("option", { value }, value));
    for (const { severity } of counts.severities) add(this.#severity, severity);
    for (const [name, list] of Object.entries(this.#suggestions)) for (const alert of alerts) add(list, alert[name]);
  }
}
