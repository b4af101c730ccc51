// Placeholders for content that is loading, is empty, or has failed.

import { button } from "./controls.js";
import { h, redraw } from "./dom.js";
import { sentence } from "./format.js";

export const loading = (text = "Loading…") => h("div.empty.loading", { role: "status" }, h("span.spinner"), text);

export const empty = (title, detail, action) => h("div.empty", h("strong", title), detail && h("p", detail), action);

/** @param {"info" | "warning" | "danger"} tone */
export function notice(tone, text, action) {
  return h(`div.notice.${tone}`, { role: tone === "danger" ? "alert" : "status" }, h("p", text), action);
}

export function failure(error, retry) {
  return notice("danger", sentence(error.message), retry && button("Try again", retry));
}

/** An element that says it is loading, and then holds what `make` gives, or why it failed. */
export function awaited(make) {
  const element = h("div");
  async function attempt() {
    redraw(element, loading());
    try {
      redraw(element, await make());
    } catch (error) {
      if (error.name !== "AbortError") redraw(element, failure(error, attempt));
    }
  }
  attempt();
  return element;
}

/** Wraps an action so that it cannot run twice at once, and so that its failure shows in `place`. */
export function reporting(place, action) {
  let isBusy = false;
  return async (event) => {
    event?.preventDefault();
    if (isBusy) return;
    isBusy = true;
    place.replaceChildren();
    try {
      await action(event);
    } catch (error) {
      if (error.name !== "AbortError") place.replaceChildren(failure(error));
    } finally {
      isBusy = false;
    }
  };
}
