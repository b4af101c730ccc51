// A part of a page that is fetched again every few seconds.

import { connection } from "../api/connection.js";
import { poll, whenLate } from "../api/waiting.js";
import { h, redraw } from "./dom.js";
import { failure, loading, notice } from "./states.js";

const PERIOD = 3000;
const LATE_AFTER = 5000;

/**
 * Redraws only when the data has changed. If it cannot be fetched, the last data stays below a warning.
 * @param {(data: any, isOutdated: boolean) => any} draw It must not show outdated data as healthy.
 */
export function refreshing(signal, fetchData, draw) {
  const [trouble, content] = [h("div"), h("div.stack", loading())];
  let [data, warning, drawn, latest] = [undefined, null, null, 0];

  function show() {
    // While the whole server is away, the warning above the page says so.
    const said = connection.trouble && data !== undefined ? null : warning;
    if (trouble.textContent !== (said?.textContent ?? "")) redraw(trouble, said);
    const isOutdated = Boolean(warning || connection.trouble);
    content.classList.toggle("outdated", isOutdated);
    if (data === undefined && !warning) return;
    if (drawn !== (drawn = JSON.stringify([data, isOutdated]))) redraw(content, data !== undefined && draw(data, isOutdated));
  }

  async function refresh() {
    const turn = ++latest;
    const onLate = () => {
      if (turn !== latest || data === undefined) return;
      warning ??= notice("warning", "The server is slow to answer, so this may be out of date.");
      show();
    };
    try {
      const fetched = await whenLate(fetchData(), LATE_AFTER, onLate);
      if (turn === latest) [data, warning] = [fetched, null];
    } catch (error) {
      if (turn === latest) [data, warning] = [error.code === "not_found" ? undefined : data, failure(error)];
    }
    if (!signal.aborted) show();
  }

  connection.onChange(show, signal);
  poll(refresh, PERIOD, signal);
  return { element: h("div.stack", trouble, content), refresh };
}
