// Whether the server is answering. A frozen server closes no connection, so only asking it can tell.

import { pause, whenLate } from "./waiting.js";

const ASK_EVERY = 2500;
const LATE_AFTER = 4000;

class Connection extends EventTarget {
  /** When the server last answered any request. */
  heardAt = 0;
  /** @type {?string} What is wrong, or null while the server answers. */
  trouble = null;

  /** Calls `listener` whenever `trouble` changes, until the signal is aborted. */
  onChange(listener, signal) {
    this.addEventListener("change", listener, { signal });
  }

  /** Asks the server every few seconds while the tab is visible, until the page is left. */
  async watch(api) {
    if (!this.trouble) await pause(ASK_EVERY, api.signal);
    while (!api.signal.aborted) {
      if (!document.hidden) await this.#ask(api);
      await pause(ASK_EVERY, api.signal);
    }
  }

  /** Withdraws the warning, for when nobody is signed in and so nothing is watched. */
  forget() {
    this.#note(null);
  }

  async #ask(api) {
    try {
      await whenLate(api.get("v1/capabilities"), LATE_AFTER, () => this.#note(this.trouble ?? "the server is not answering"));
      this.#note(null);
    } catch (error) {
      if (!api.signal.aborted) this.#note(error.status === 0 || error.status >= 500 ? error.message : null);
    }
  }

  #note(trouble) {
    if (trouble === this.trouble) return;
    this.trouble = trouble;
    this.dispatchEvent(new Event("change"));
  }
}

export const connection = new Connection();
