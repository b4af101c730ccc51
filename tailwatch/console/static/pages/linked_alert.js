// The one row that an alert's link names, as it stands now.

import { parseJson } from "../api/json.js";
import { columnOf, originsOf } from "../results/origins.js";
import { asText, partialBadge, shown, wordBadge } from "../results/values.js";
import { h, redraw } from "../widgets/dom.js";
import { timeElement } from "../widgets/format.js";
import { card, facts } from "../widgets/layout.js";
import { loading } from "../widgets/states.js";

const STATUSES = { enter: "firing", update: "firing", leave: "resolved" };

/** @implements {import("../results/feed.js").Display} */
export class LinkedAlert {
  #isMeant;
  #actionsFor;
  #plan = null;
  #latest = null;
  #hasReadAll = false;
  #hasChanged = false;
  #content = h("div.padded.stack");
  element = card("This alert", this.#content);

  /**
   * A view's row is named by its key, as JSON, and an event by its delivery's id.
   * @param {(alert: {key: any, keyLabel: string, resource?: string}) => any} actionsFor Makes the buttons below the row.
   */
  static namedBy(params, actionsFor) {
    if (params.has("delivery")) return new LinkedAlert(({ deliveryId }) => deliveryId === params.get("delivery"), actionsFor);
    if (!params.has("key")) return null;
    const wanted = normalized(params.get("key"));
    return new LinkedAlert(({ kind, key }) => kind in STATUSES && JSON.stringify(key ?? null) === wanted, actionsFor);
  }

  constructor(isMeant, actionsFor) {
    this.#actionsFor = actionsFor;
    this.#isMeant = isMeant;
    this.reset();
  }

  /** Forgets what it has read, before the deliveries are read from the start. */
  reset(plan = null) {
    [this.#latest, this.#hasReadAll, this.#plan] = [null, false, plan];
    redraw(this.#content, loading("Looking for it…"));
  }

  take(delivery) {
    if (!this.#isMeant(delivery)) return;
    this.#latest = delivery;
    this.#hasChanged = true;
  }

  endReplay() {
    this.#hasReadAll = this.#hasChanged = true;
  }

  /** Draws nothing until the replay has ended, so that a past state is never shown as the present one. */
  draw() {
    if (!this.#hasReadAll || !this.#hasChanged) return;
    this.#hasChanged = false;
    if (!this.#latest) return redraw(this.#content, h("p.muted", "It is not among the deliveries that are kept. It may be older, or from before an edit."));
    const { kind, key, keyLabel, row, time, partial } = this.#latest;
    const own = [
      ["Status", [wordBadge(STATUSES[kind] ?? "event"), partial && partialBadge()]],
      ["Key", key != null && [key].flat().map(asText).join(" · ")],
      ["Last change", time && timeElement(time)],
    ];
    const fields = Object.entries(row ?? {}).map(([name, value]) => [name, shown(value)]);
    const resource = row?.[columnOf(originsOf(this.#plan), "resource.id")] ?? row?.resource?.id;
    redraw(this.#content, facts([...own, ...fields]), h("div.row", this.#actionsFor({ key, keyLabel, resource })));
  }
}

/** Puts a link's JSON key into canonical form. A key that was cut short matches no row. */
function normalized(json) {
  try {
    return JSON.stringify(parseJson(json));
  } catch {
    return null;
  }
}
