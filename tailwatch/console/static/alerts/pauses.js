// Set a pause, now or for later, and list and end a subscription's pauses.

import { subscriptionPath } from "../api/http.js";
import { badge, button, field, select } from "../widgets/controls.js";
import { openDialog } from "../widgets/dialog.js";
import { h } from "../widgets/dom.js";
import { clipped, timeElement } from "../widgets/format.js";
import { card, records } from "../widgets/layout.js";
import { reporting } from "../widgets/states.js";
import { TimeInput } from "../widgets/time_input.js";

const LENGTHS = { "1h": "1 hour", "2h": "2 hours", "4h": "4 hours", "8h": "8 hours", "1d": "1 day", "7d": "7 days", time: "Until a time…", open: "Until I end it" };

function labelsIn(text) {
  const lines = text.split("\n").filter((line) => line.trim());
  if (!lines.length) throw new Error("give at least one label, or choose all alerts");
  const labels = new Map();
  for (const line of lines) {
    const [, name, value] = /^\s*([^=]*?)\s*=\s*(.*?)\s*$/.exec(line) ?? [];
    if (!name) throw new Error(`write each label as NAME=VALUE, and not as ${line}`);
    if (labels.has(name)) throw new Error(`an alert has only one ${name}. Set one pause for each value`);
    labels.set(name, value);
  }
  return Object.fromEntries(labels);
}

/**
 * @param {import("../api/http.js").Api} api The API for the subscription's owner.
 * @param {{name: string, keyLabel?: string, labels?: object}} subject The subscription, with the server's `keyLabel` of one of its alerts and its labels.
 * @param {(pause: object) => any} onSet
 */
export function openPauseDialog(api, { name, keyLabel: one, labels = {} }, onSet) {
  const scopes = [one && ["one", `Only this alert: ${clipped(one, 60)}`], ["all", "All alerts of the subscription"], ["some", "Those with some labels…"]];
  const scope = select(scopes.filter(Boolean), one ? "one" : "all");
  const written = h("textarea", { rows: 2, spellcheck: "false", autocapitalize: "off", placeholder: "severity=warning" });
  const names = ["key", "severity", ...Object.keys(labels)].join(", ");
  const labelsField = field("Labels", written, `One NAME=VALUE on each line. An alert must have them all. You can name ${names}, and a sink's labels.`);
  const [start, end] = [new TimeInput("future"), new TimeInput("future", { placeholder: "06:00" })];
  const length = select(Object.entries(LENGTHS), "1h");
  const endField = field("Ends", end.element);
  const comment = h("input", { maxlength: 1024, autocomplete: "off", placeholder: "Why, for your colleagues" });
  const trouble = h("div");

  function showFields() {
    labelsField.hidden = scope.value !== "some";
    endField.hidden = length.value !== "time";
  }

  function ending(from) {
    if (length.value !== "time") return length.value !== "open" && { for: length.value };
    const until = end.read(from ? Date.parse(from) : Date.now());
    if (!until) throw new Error("say when the pause ends");
    return { until };
  }

  const onsubmit = reporting(trouble, async () => {
    const from = start.read();
    const covered = scope.value === "some" ? labelsIn(written.value) : scope.value === "one" ? { key: one } : {};
    const pause = await api.post(`${subscriptionPath(name)}/pauses`, { from, ...ending(from), labels: covered, comment: comment.value.trim() || null });
    dialog.close();
    await onSet(pause);
  });

  showFields();
  const form = h(
    "form.stack",
    { onsubmit, onchange: showFields },
    h("p.muted", "The subscription goes on, and its alerts stay listed. Its sinks hear only of alerts that are resolved, until the pause ends."),
    field("Which alerts", scope),
    labelsField,
    h("div.pair", field("Starts", start.element, start.hint), field("For", length)),
    endField,
    field("Comment", comment),
    h("div.actions.stack", trouble, h("div.row.end", button("Cancel", () => dialog.close()), h("button.primary", { type: "submit" }, "Pause"))),
  );
  const dialog = openDialog(`Pause alerts of ${name}`, form);
  scope.focus();
}

const coveredBy = ({ labels }) => Object.entries(labels).map(([name, value]) => `${name}=${value}`).join(", ") || "all alerts";

/** The pause in a sentence, to confirm that it was set. */
export function pauseInWords(name, pause) {
  const { state, startsAt, until } = pause;
  return [`Paused ${name}, for ${coveredBy(pause)}, `, state === "scheduled" && ["from ", timeElement(startsAt), " "], "until ", until ? timeElement(until) : "it is ended", "."];
}

/** @param {(pause: object) => (event: Event) => void} ending Makes the handler of a pause's button. */
export function pausesCard(pauses, ending) {
  function action(pause) {
    if (pause.origin === "configuration") return h("span.muted", "in the configuration");
    const verb = pause.state === "active" ? "End" : "Cancel";
    return button(verb, ending(pause), { label: `${verb} the pause of ${coveredBy(pause)}` });
  }
  const columns = [
    { title: "Covers", cell: (pause) => h("p", badge(pause.state, pause.state === "active" ? "warning" : "info"), " ", coveredBy(pause)) },
    { title: "From", cell: ({ startsAt }) => startsAt && timeElement(startsAt) },
    { title: "Until", cell: ({ until }) => (until ? timeElement(until) : h("span", "it is ended")) },
    { title: "Set by", cell: ({ setBy }) => setBy && h("span", setBy) },
    { title: "Comment", cell: ({ comment }) => comment },
    { title: "Actions", unseen: true, numeric: true, cell: action },
  ];
  return pauses.length > 0 && card("Pauses", records("Pauses", columns, pauses));
}
