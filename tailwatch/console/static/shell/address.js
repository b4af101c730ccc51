// The addresses of the console's pages. They are in the URL's fragment, which no server or proxy sees.

import { recall } from "./tab_storage.js";

export function currentPlace() {
  const [, page, query] = /^#?\/?([^?]*)\??(.*)$/s.exec(location.hash);
  return { page, params: new URLSearchParams(query) };
}

/** @param {object | [string, string][]} params Those without a value are left out. */
export function addressOf(page, params = {}) {
  const pairs = Array.isArray(params) ? params : Object.entries(params);
  const query = String(new URLSearchParams(pairs.filter(([, value]) => value != null)));
  return query ? `#/${page}?${query}` : `#/${page}`;
}

export function goTo(page, params) {
  location.hash = addressOf(page, params);
}

/**
 * Puts what the viewer has typed or chosen into the address, without drawing the page again.
 * @param {object} [state] It stays with this entry of the history, and is not part of a copied address.
 */
export function noteAddress(page, params, state = {}) {
  history.replaceState({ ...state, owner: recall("owner") }, "", addressOf(page, params));
}

/** Like `noteAddress`, but Back returns to the address before. */
export function pushAddress(page, params, state = {}) {
  history.pushState({ ...state, owner: recall("owner") }, "", addressOf(page, params));
}

/** Removes from the address what an earlier user of this tab typed, also if Back leads to it. */
export function dropOthersAddress() {
  if (history.state?.owner && history.state.owner !== recall("owner")) history.replaceState(null, "", addressOf(currentPlace().page));
}
