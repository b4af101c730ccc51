// Save a query as a durable subscription.

import { subscriptionPath } from "../api/http.js";
import { originsOf } from "../results/origins.js";
import { goTo } from "../shell/address.js";
import { button, checkbox, field, select } from "../widgets/controls.js";
import { openDialog } from "../widgets/dialog.js";
import { h } from "../widgets/dom.js";
import { awaited, notice, reporting } from "../widgets/states.js";

const SEVERITIES = ["info", "warning", "critical"];
const STARTS = { now: "From now", earliest: "From the earliest event, sending all history" };

/** @param {string} [editing] The subscription that the query came from. */
export function openSaveDialog(context, question, explanation, editing) {
  const dialog = openDialog(
    "Save as a subscription",
    awaited(async () => {
      const { subscriptions } = await context.api.get("v1/subscriptions");
      const former = subscriptions.find(({ name, origin }) => name === editing && origin === "api");
      const form = saveForm(context, question, explanation, { former, taken: subscriptions, cancel: () => dialog.close() });
      setTimeout(() => form.querySelector("input").focus());
      return form;
    }),
  );
}

function saveForm({ api, capabilities }, question, { plan, shape }, { former, taken, cancel }) {
  const alert = former?.alert ?? {};
  const warning = h("div");
  const save = h("button.primary", { type: "submit" }, "Save");
  const name = h("input", { required: true, maxlength: 128, value: former?.name, autocomplete: "off", oninput: warnOfReplacing });
  const sinks = capabilities.sinks.map((sink) => checkbox(sink, { value: sink, checked: former?.sinks.includes(sink) }));
  const severities = h("datalist", { id: "severities" }, SEVERITIES.map((value) => h("option", { value })));
  const severity = h("input", { value: alert.severity, placeholder: "warning", autocomplete: "off" });
  severity.setAttribute("list", severities.id);
  const summary = h("input", { value: alert.summary, autocomplete: "off" });
  const runbook = h("input", { inputmode: "url", autocomplete: "off", value: alert.runbook, placeholder: "https://" });
  const start = select(Object.entries({ ...(former && { [former.start]: former.start }), ...STARTS }), former?.start ?? "now");
  const snapshot = checkbox("Fire for what is already in the view", { checked: alert.snapshot ?? true });
  const columns = ["top-n", "ranked-view"].includes(shape) ? [] : [...(originsOf(plan)?.keys() ?? [])];

  function warnOfReplacing() {
    const exists = taken.some((each) => each.name === name.value.trim());
    save.textContent = exists ? "Replace" : "Save";
    warning.replaceChildren(exists ? notice("warning", "This replaces the subscription of that name. With another query, it starts afresh.") : "");
  }

  const trouble = h("div");
  const onsubmit = reporting(trouble, async () => {
    const wording = { severity: severity.value.trim() || "warning", summary: summary.value || null, runbook: runbook.value.trim() || null, snapshot: snapshot.control.checked };
    const isPlain = !former?.alert && wording.severity === "warning" && wording.snapshot && !(wording.summary || wording.runbook);
    const saved = await api.request("PUT", subscriptionPath(name.value.trim()), {
      ...question,
      start: start.value,
      sinks: sinks.map(({ control }) => control).filter(({ checked }) => checked).map(({ value }) => value),
      alert: isPlain ? null : { ...alert, ...wording },
    });
    goTo("subscription", { name: saved.name });
  });

  name.pattern = "(?!\\s*\\.{0,2}\\s*$).*"; // a URL cannot end in a name that is only dots
  warnOfReplacing();
  return h(
    "form.stack",
    { onsubmit },
    field("Name", name, "It runs with nobody connected, and outlasts restarts."),
    warning,
    h("fieldset", h("legend", "Send to"), sinks.length ? h("div.row", sinks) : h("p.hint", "The operator has given you no sink. Its deliveries are still stored, for you to read.")),
    field("Summary", summary, `One line for people. It may name ${[...columns, "subscription"].map((each) => `{${each}}`).join(", ")}.`),
    h("div.pair", field("Severity", severity, "One word, or a field that holds one."), field("Start", start)),
    severities,
    field("Runbook", runbook, "A URL. It may name fields too."),
    ["view", "grouped-view"].includes(shape) && snapshot,
    trouble,
    h("div.row.end", button("Cancel", cancel), save),
  );
}
