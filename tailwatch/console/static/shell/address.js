// The addresses of the console's pages. They are in the URL's fragment, which no server or proxy sees.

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

/** Changes the address without drawing the page again. */
export function noteAddress(page, params) {
  history.replaceState(null, "", addressOf(page, params));
}
