// A stream on the screen: its state, its notices, and the display that suits its shape.

import { connection } from "../api/connection.js";
import { Stream } from "../api/stream.js";
import { batched } from "../api/waiting.js";
import { button } from "../widgets/controls.js";
import { h, redraw } from "../widgets/dom.js";
import { moment, number, sentence } from "../widgets/format.js";
import { empty, loading, notice } from "../widgets/states.js";
import { Feed } from "./feed.js";
import { Ranking } from "./ranking.js";
import { View } from "./view.js";
import { Windows } from "./windows.js";

const DRAW_EVERY = 150;
const MOST_NOTICES = 3;
const DISPLAYS = { window: Windows, view: View, "grouped-view": View, "top-n": Ranking, "ranked-view": Ranking };
const STATES = {
  connecting: "Connecting",
  replaying: "Replaying",
  live: "Live",
  reconnecting: "Reconnecting",
  silent: "No answer",
  paused: "Paused",
  failed: "Stopped",
};
const CURSOR_FAULTS = {
  cursor_expired: "Retention has removed what this stream needs, so some deliveries are missed.",
  cursor_mismatch: "Your grants or the subscription have changed, so this stream cannot go on as it was.",
};

export class Live {
  #makeDisplay;
  #restart;
  #emptyAction;
  #stream;
  #display;
  #follower;
  #state;
  #counts;
  #replayEnded;
  #badge = h("span.stream-state", { role: "status" });
  #tally = h("span.muted.tally");
  #toggle = h("span");
  #trouble = h("div.notices");
  #notices = h("div.notices");
  #placeholder = h("div");
  #content = h("div");
  #drawSoon = batched(() => this.#draw(), DRAW_EVERY);

  /**
   * @param {import("../main.js").Context} context
   * @param {?object} explanation Without it, the deliveries are shown as a feed.
   * @param {object} options
   * @param {HTMLElement} [options.emptyAction] Shown until the first delivery arrives.
   * @param {import("./feed.js").Display} [options.follower] Another display, which gets the same deliveries.
   * @param {() => void} [options.restart] What "Start afresh" does. By default the same query goes on from the error's cursor.
   */
  constructor(context, explanation, request, { emptyAction, follower, restart }) {
    this.#follower = follower;
    this.#restart = restart;
    this.#emptyAction = emptyAction;
    const plan = explanation && { ...explanation.plan, isTimed: Boolean(request.body?.includeTime) };
    this.#makeDisplay = () => new (DISPLAYS[explanation?.shape] ?? Feed)(context.api, plan);
    const bar = h("div.stream-bar", this.#badge, this.#tally, this.#toggle);
    this.element = h("div", bar, this.#trouble, this.#notices, this.#placeholder, this.#content);
    this.#stream = new Stream(context, request, {
      delivery: (delivery) => this.#take(delivery),
      state: (state, error) => this.#enter(state, error),
      warned: (message) => this.#tell("warning", sentence(message)),
      shortened: () => this.#tell("info", "The log does not reach back that far, so this begins at its earliest event."),
    });
    connection.onChange(() => this.#showState(), context.api.signal);
    this.#begin(null);
  }

  #begin(cursor) {
    this.#counts = { replayed: 0, live: 0 };
    this.#replayEnded = null;
    this.#display = this.#makeDisplay();
    this.#content.replaceChildren(this.#display.element);
    this.#stream.start(cursor);
  }

  #take(delivery) {
    if (delivery.kind === "notice") return this.#tell("warning", [h("code", delivery.code), " ", sentence(delivery.message)]);
    this.#counts[this.#replayEnded ? "live" : "replayed"]++;
    this.#display.take(delivery, Boolean(this.#replayEnded));
    this.#follower?.take(delivery);
    this.#drawSoon();
  }

  #tell(tone, text) {
    this.#notices.append(notice(tone, text));
    if (this.#notices.children.length > MOST_NOTICES) this.#notices.firstChild.remove();
  }

  #enter(state, error) {
    if (state === "live" && !this.#replayEnded) {
      this.#replayEnded = Date.now();
      this.#display.endReplay();
      this.#follower?.endReplay();
    }
    if (state === this.#state && !error) return;
    this.#state = state;
    this.#showState();
    this.#showToggle();
    redraw(this.#trouble, this.#troubleOf(state, error));
    this.#draw();
  }

  /** An open stream from a frozen server looks like a quiet one, so it is not called live while the server is away. */
  #showState() {
    const state = connection.trouble && ["live", "replaying"].includes(this.#state) ? "silent" : this.#state;
    this.#badge.dataset.state = state;
    this.#badge.textContent = state === "replaying" && this.#replayEnded ? "Catching up" : STATES[state];
  }

  #showToggle() {
    const isPaused = this.#state === "paused";
    const onclick = () => {
      if (this.#state === "paused") return this.#stream.start();
      this.#stream.stop();
      this.#enter("paused");
    };
    const hadFocus = this.#toggle.contains(document.activeElement);
    const toggle = button(isPaused ? "Resume" : "Pause", onclick, { kind: "quiet", icon: isPaused ? "play" : "pause" });
    this.#toggle.replaceChildren(this.#state === "failed" ? "" : toggle);
    if (hadFocus) toggle.focus();
  }

  #troubleOf(state, error) {
    if (state === "reconnecting") {
      return notice("warning", `${sentence(error?.message ?? "the connection was lost")} It will go on from where it was.`);
    }
    if (state !== "failed") return null;
    const again = button("Start afresh", this.#restart ?? (() => this.#begin(error.cursor ?? null)));
    return notice("danger", CURSOR_FAULTS[error.code] ?? sentence(error.message), again);
  }

  #draw() {
    const { replayed, live } = this.#counts;
    const seam = this.#replayEnded ? ` up to ${moment(this.#replayEnded)} · ${number(live)} live` : "";
    this.#tally.textContent = `${number(replayed)} replayed${seam}`;
    this.#content.hidden = replayed + live === 0;
    this.#display.draw();
    this.#follower?.draw();
    if (!this.#content.hidden || this.#state === "failed") redraw(this.#placeholder);
    else if (this.#replayEnded) redraw(this.#placeholder, empty("Nothing so far", "Results appear here as they happen.", this.#emptyAction));
    else redraw(this.#placeholder, this.#state !== "paused" && loading("Reading the log…"));
  }
}
