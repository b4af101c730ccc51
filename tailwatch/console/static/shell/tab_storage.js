// What this tab remembers until it is closed: the token, and the query being written. No cookie is used.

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

export function forgetAll() {
  for (const name of ["token", "draft"]) remember(name, null);
}
