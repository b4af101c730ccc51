// Data that is fetched again every few seconds, and a part of a page that shows it.

import { connection } from "../api/connection.js";
import { poll, whenLate } from "../api/waiting.js";
import { h, redraw } from "./dom.js";
import { failure, loading, notice } from "./states.js";

const PERIOD = 3000;
const LATE_AFTER = 5000;

/**
 * Tells `show` of each answer, and of each change in whether the last one can be trusted.
 * @param {(state: {data: any, warning: ?HTMLElement, isOutdated: boolean}) => void} show
 * @returns {() => Promise<void>} A function that fetches it at once.
 */
export function watching(signal, fetchData, show, period = PERIOD) {
  let [data, warning, fetchedAt, latest] = [undefined, null, 0, 0];
  const tell = () => signal.aborted || show({ data, warning, isOutdated: Boolean(warning || connection.trouble) });

  function doubt(reason) {
    if (data === undefined) return;
    warning ??= notice("warning", reason);
    tell();
  }

  async function refresh() {
    const turn = ++latest;
    // Nothing is fetched while the tab is hidden or the machine sleeps.
    if (Date.now() - fetchedAt > period + LATE_AFTER) doubt("This is out of date, and is being fetched again.");
    const onLate = () => turn === latest && doubt("The server is slow to answer, so this may be out of date.");
    try {
      const fetched = await whenLate(fetchData(), LATE_AFTER, onLate);
      if (turn === latest) [data, warning, fetchedAt] = [fetched, null, Date.now()];
    } catch (error) {
      if (turn === latest) [data, warning] = [error.code === "not_found" ? undefined : data, failure(error)];
    }
    tell();
  }

  connection.onChange(tell, signal);
  document.addEventListener("visibilitychange", () => document.hidden || refresh(), { signal });
  poll(refresh, period, signal);
  return refresh;
}

/**
 * Redraws only when the data has changed. If it cannot be fetched, the last data stays below a warning.
 * @param {(data: any, isOutdated: boolean) => any} draw It must not show outdated data as healthy.
 */
export function refreshing(signal, fetchData, draw, period) {
  const [trouble, content] = [h("div"), h("div.stack", loading())];
  let drawn = null;

  function show({ data, warning, isOutdated }) {
    // While the whole server is away, the warning above the page says so.
    const said = connection.trouble && data !== undefined ? null : warning;
    if (trouble.textContent !== (said?.textContent ?? "")) redraw(trouble, said);
    content.classList.toggle("outdated", isOutdated);
    if (data === undefined && !warning) return;
    if (drawn !== (drawn = JSON.stringify([data, isOutdated]))) redraw(content, data !== undefined && draw(data, isOutdated));
  }

  return { element: h("div.stack", trouble, content), refresh: watching(signal, fetchData, show, period) };
}
