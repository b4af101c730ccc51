// What the query page holds, and how it is kept: in the address, and for each entry of the tab's history.

import { addressOf, goTo, noteAddress, pushAddress } from "../shell/address.js";
import { recall, remember } from "../shell/tab_storage.js";
import { valueOf } from "./parameters.js";

const MOST_KEPT = 30;
const MODES = ["live", "backtest", "once"];

/**
 * @typedef {import("./workbench.js").Written & DraftSettings} Draft
 * @typedef {object} DraftSettings
 * @property {string} [replay]
 * @property {string} [period]
 * @property {string} [asOf] The time at which a one-off run sees the log.
 * @property {"live" | "backtest" | "once"} [mode] What last ran. It runs again when the draft is opened.
 * @property {{name: string, principal: string}} [editing] The subscription that Save changes. No address holds it.
 */

function paramsOf({ query, parameters = {}, secretNames = [], replay, period, asOf, mode }) {
  if (!query.trim()) return [];
  return [
    ["q", query],
    ...Object.entries(parameters).map(([name, value]) => [`$${name}`, JSON.stringify(value)]),
    ...secretNames.map((name) => ["secret", name]),
    ...Object.entries({ replay, over: period, asOf, mode }).filter(([, value]) => value),
  ];
}

/** @returns {Draft} */
function draftOf(params) {
  const given = [...params].filter(([name]) => name.startsWith("$"));
  return {
    query: params.get("q"),
    parameters: Object.fromEntries(given.map(([name, text]) => [name.slice(1), valueOf(text)])),
    secretNames: params.getAll("secret"),
    replay: params.get("replay"),
    period: params.get("over"),
    asOf: params.get("asOf"),
    mode: MODES.find((mode) => mode === params.get("mode")),
  };
}

export const linkTo = (draft) => new URL(addressOf("query", paramsOf(draft)), location.href).href;

/** @param {Draft} draft */
export function openInEditor(draft) {
  goTo("query", paramsOf(draft));
  new DraftPlace().keep(draft).show();
}

const newEntry = () => `${Date.now()} ${Math.random()}`;

/** The draft of the present entry in the tab's history. */
export class DraftPlace {
  #entry = history.state?.entry ?? newEntry();
  #draft = null;

  constructor() {
    history.replaceState({ ...history.state, entry: this.#entry }, "");
  }

  /**
   * Finds the draft to open: this entry's own, or else that of a link, or else the latest.
   * So an edit of a subscription ends when its page is left, and only Back returns to it.
   * @returns {{draft: ?Draft, isFromLink?: boolean}}
   */
  find(params) {
    const own = new Map(recall("drafts")).get(this.#entry);
    if (own) return { draft: own };
    return params.has("q") ? { draft: draftOf(params), isFromLink: true } : { draft: recall("draft") };
  }

  /** Stores the draft. This is cheap enough for every key that is typed, which `show` is not. */
  keep(draft) {
    this.#draft = draft;
    const others = (recall("drafts") ?? []).filter(([entry]) => entry !== this.#entry);
    remember("drafts", [...others, [this.#entry, draft]].slice(-MOST_KEPT));
    if (!draft.editing) remember("draft", draft);
    return this;
  }

  /** Puts the draft into the address, unless the viewer has gone elsewhere. */
  show() {
    if (history.state?.entry === this.#entry) noteAddress("query", paramsOf(this.#draft), { entry: this.#entry });
  }

  /** Begins a new entry for another draft, so that Back returns to the present one. */
  moveOn(draft) {
    this.show();
    this.#entry = newEntry();
    pushAddress("query", paramsOf(draft), { entry: this.#entry });
  }
}
