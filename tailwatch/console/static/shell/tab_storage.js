// What this tab remembers until it is closed: the token, the chosen team, and the queries being written. No cookie is used.

const PREFIX = `tailwatch ${location.pathname} `;
const held = new Map(); // for a browser that refuses storage

export function recall(name) {
  try {
    return held.has(name) ? held.get(name) : JSON.parse(sessionStorage.getItem(PREFIX + name));
  } catch {
    return null;
  }
}

export function remember(name, value) {
  held.set(name, value);
  try {
    if (value === null) sessionStorage.removeItem(PREFIX + name);
    else sessionStorage.setItem(PREFIX + name, JSON.stringify(value));
  } catch {
    // The value is still held in memory, until the page is reloaded.
  }
}

/** Gives the tab to a principal, or with null to nobody. What another one wrote in it is forgotten. */
export function handTabTo(owner) {
  if (owner !== recall("owner")) for (const name of ["draft", "drafts", "team"]) remember(name, null);
  remember("owner", owner);
}
