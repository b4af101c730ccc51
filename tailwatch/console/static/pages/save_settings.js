// The Save dialog's fields for a subscription's sinks, wording and start.

import { originsOf } from "../results/origins.js";
import { checkbox, field, select } from "../widgets/controls.js";
import { h, newId, redraw } from "../widgets/dom.js";
import { notice } from "../widgets/states.js";

const SEVERITIES = ["info", "warning", "critical"];
const STARTS = { now: "From now", earliest: "From the earliest event, sending all history" };
const NO_SINK = "With no sink, nobody is told when it fires. Its deliveries are only stored, for you to read.";

export class SaveSettings {
  #usable;
  #former = null;
  /** The controls that the viewer has changed. `startFrom` leaves them alone. */
  #touched = new Set();
  #sinks = new Map();
  #sinkRow = h("div.row");
  #noSink = notice("warning", NO_SINK);
  #summary = h("input", { autocomplete: "off" });
  #severity = h("input", { placeholder: "warning", autocomplete: "off" });
  #runbook = h("input", { inputmode: "url", autocomplete: "off", placeholder: "https://" });
  #start = select(Object.entries(STARTS), "now");
  #snapshot = checkbox("Fire for what is already in the view", { checked: true });
  #keepsRest = checkbox(h("span"), { checked: true });

  /** @param {string[]} usable The sinks that the viewer may use. */
  constructor(usable, { plan, shape }) {
    this.#usable = usable;
    const severities = h("datalist", { id: newId() }, SEVERITIES.map((value) => h("option", { value })));
    this.#severity.setAttribute("list", severities.id);
    const columns = ["top-n", "ranked-view"].includes(shape) ? [] : [...(originsOf(plan)?.keys() ?? [])];
    const oninput = ({ target }) => {
      this.#touched.add(target);
      this.#noSink.hidden = this.#chosenSinks.length > 0;
    };
    this.element = h(
      "div.stack",
      { oninput },
      h("fieldset", h("legend", "Send to"), this.#sinkRow, !usable.length && h("p.hint", "The operator has given you no sink.")),
      this.#noSink,
      field("Summary", this.#summary, `One line for people. It may name ${[...columns, "subscription"].map((each) => `{${each}}`).join(", ")}.`),
      h("div.pair", field("Severity", this.#severity, "One word, or a field that holds one."), field("Start", this.#start)),
      severities,
      field("Runbook", this.#runbook, "A URL. It may name fields too."),
      ["view", "grouped-view"].includes(shape) && this.#snapshot,
      this.#keepsRest,
    );
  }

  /**
   * Fills the fields from a subscription, or with the defaults.
   * @param {boolean} hasNewName Under a new name it starts now, since an earlier start would send its history again.
   */
  startFrom(former, hasNewName) {
    this.#former = former;
    const [alert, start] = [former?.alert ?? {}, hasNewName ? "now" : former.start];
    const fill = (control, property, value) => this.#touched.has(control) || (control[property] = value);
    // A sink that the viewer may no longer use is listed too, so that it is not dropped unseen.
    const names = [...new Set([...this.#usable, ...(former?.sinks ?? [])])];
    this.#sinks = new Map(names.map((name) => [name, this.#sinks.get(name) ?? checkbox(name, {})]));
    for (const [name, { control }] of this.#sinks) fill(control, "checked", Boolean(former?.sinks.includes(name)));
    redraw(this.#sinkRow, [...this.#sinks.values()]);
    this.#noSink.hidden = this.#chosenSinks.length > 0;
    fill(this.#summary, "value", alert.summary ?? "");
    fill(this.#severity, "value", alert.severity ?? "");
    fill(this.#runbook, "value", alert.runbook ?? "");
    fill(this.#snapshot.control, "checked", alert.snapshot ?? true);
    if (![...this.#start.options].some(({ value }) => value === start)) this.#start.append(h("option", { value: start }, start));
    fill(this.#start, "value", start);
    const rest = [alert.description && "description", Object.keys(alert.labels ?? {}).length > 0 && "labels", alert.throttle && "throttle"].filter(Boolean);
    this.#keepsRest.hidden = !rest.length;
    this.#keepsRest.lastChild.textContent = `Keep its ${new Intl.ListFormat("en").format(rest)}`;
  }

  get #chosenSinks() {
    return [...this.#sinks].filter(([, { control }]) => control.checked).map(([name]) => name);
  }

  /** The settings, in the form that a PUT takes. */
  get values() {
    const kept = this.#keepsRest.control.checked ? this.#former?.alert : null;
    const wording = {
      severity: this.#severity.value.trim() || "warning",
      summary: this.#summary.value || null,
      runbook: this.#runbook.value.trim() || null,
      snapshot: this.#snapshot.control.checked,
    };
    const isPlain = !kept && wording.severity === "warning" && wording.snapshot && !(wording.summary || wording.runbook);
    return { start: this.#start.value, sinks: this.#chosenSinks, alert: isPlain ? null : { ...kept, ...wording } };
  }
}
