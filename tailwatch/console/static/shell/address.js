// Places in the console. They are in the fragment, which no server or proxy is sent.

export function currentPlace() {
  const [, page, query] = /^#?\/?([^?]*)\??(.*)$/s.exec(location.hash);
  return { page, params: new URLSearchParams(query) };
}

export function addressOf(page, params = {}) {
  const query = String(new URLSearchParams(params));
  return query ? `#/${page}?${query}` : `#/${page}`;
}

export function goTo(page, params) {
  location.hash = addressOf(page, params);
}

/** Changes the address without showing the page anew. */
export function noteAddress(page, params) {
  history.replaceState(null, "", addressOf(page, params));
}
