// A part of a page that is fetched again every few seconds.

import { poll } from "../api/waiting.js";
import { h, redraw } from "./dom.js";
import { failure, loading } from "./states.js";

const PERIOD = 3000;

/** Redraws only when the data has changed. After a failure, the last data stays below the error. */
export function refreshing(signal, fetchData, draw) {
  const [trouble, content] = [h("div"), h("div.stack", loading())];
  let [drawn, latest] = [null, 0];

  async function refresh() {
    const turn = ++latest;
    try {
      const data = await fetchData();
      if (turn !== latest) return;
      trouble.replaceChildren();
      if (drawn !== (drawn = JSON.stringify(data))) redraw(content, draw(data));
    } catch (error) {
      if (signal.aborted || turn !== latest) return;
      if (!trouble.firstChild) trouble.append(failure(error));
      if (drawn === null || error.code === "not_found") content.replaceChildren((drawn = ""));
    }
  }

  poll(refresh, PERIOD, signal);
  return { element: h("div.stack", trouble, content), refresh };
}
