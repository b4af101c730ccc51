// Replay a query over a past period, and show when it would have fired.

import { Stream } from "../api/stream.js";
import { batched } from "../api/waiting.js";
import { button } from "../widgets/controls.js";
import { h, redraw } from "../widgets/dom.js";
import { SECOND, count, duration, inWords, moment, number, parseDuration, sentence } from "../widgets/format.js";
import { figures } from "../widgets/layout.js";
import { failure, notice } from "../widgets/states.js";
import { roundDown, timeStep } from "./axes.js";
import { Chart } from "./chart.js";
import { logBegins } from "./coverage.js";
import { Feed } from "./feed.js";

export const PERIODS = { "1h": "the last hour", "1d": "the last 24 hours", "7d": "the last week", "30d": "the last 30 days" };
const FIRING = ["row", "enter", "ranking"];
const MOST_SLOTS = 60;
/** A log that is kept for a week lacks a little of the last week. So small a part of the period is not remarked on. */
const NEGLIGIBLE = 0.02;
const DRAW_EVERY = 200;

export class Backtest {
  /** The time that is covered, in words. */
  #period;
  #from;
  #to = Date.now();
  #step;
  #isView;
  #feed;
  #stream;
  #outcome = null;
  #slots = new Map();
  #counts = { fired: 0, resolved: 0, already: 0, late: 0 };
  #last = null;
  #headline = h("h3.headline", { role: "status", "aria-busy": true });
  #action = h("div");
  #notices = h("div.notices");
  #trouble = h("div.notices");
  #figures = h("div");
  #chart = new Chart("A timeline of when it would have fired");
  #drawSoon = batched(() => this.#draw(), DRAW_EVERY);

  /** @param {HTMLElement} save The button to show once the backtest has finished. */
  constructor(context, { plan, shape }, question, period, save) {
    this.#period = PERIODS[period];
    this.#from = this.#to - parseDuration(period);
    this.#isView = ["view", "grouped-view"].includes(shape);
    this.#feed = new Feed(context.api, plan, "Firings");
    const top = h("div.padded.stack", h("div.row.apart", this.#headline, this.#action), this.#figures);
    this.element = h("div", this.#trouble, this.#notices, top, this.#chart.element, this.#feed.element);

    const body = { ...question, start: new Date(this.#from).toISOString(), includeTime: true };
    this.#stream = new Stream(context, { method: "POST", path: "v1/subscribe", body }, {
      delivery: (delivery) => this.#take(delivery),
      state: (state, error) => {
        redraw(this.#trouble, state === "reconnecting" && notice("warning", "The server is away. This will go on from where it was."));
        if (state === "live") this.#end("whole", save);
        if (state === "failed") this.#end("cut", failure(error));
      },
      warned: (message) => this.#notices.append(notice("warning", sentence(message))),
    });
    this.#action.append(button("Stop", () => this.#end("cut", save)));
    this.#draw();
    this.#begin(context);
  }

  async #begin(context) {
    try {
      this.#cover(await logBegins(context));
    } catch (error) {
      if (context.api.signal.aborted) return;
      this.#notices.append(notice("warning", `It is not known whether the log covers ${this.#period}: ${error.message}.`));
    }
    this.#step = timeStep(this.#to - this.#from, MOST_SLOTS);
    if (!this.#outcome) this.#stream.start();
  }

  /** Narrows the headline and the timeline to the part of the period that the log has. */
  #cover(begins) {
    if (begins !== null && begins <= this.#from + (this.#to - this.#from) * NEGLIGIBLE) return;
    this.#from = Math.min(begins ?? Infinity, this.#to - SECOND);
    const covered = inWords(this.#to - this.#from);
    const reason = begins === null ? "It has no event that you may see." : `What you may see of it begins at ${moment(begins)}, so this backtest covers only ${covered}.`;
    this.#notices.append(notice("warning", `The log does not cover ${this.#period}. ${reason}`));
    this.#period = begins === null ? "what the log has" : `the ${covered} that the log covers`;
  }

  #take(delivery) {
    const { kind, time } = delivery;
    const at = Date.parse(time);
    if (kind === "late") this.#counts.late++;
    else if (kind === "leave") this.#counts.resolved++;
    else if (kind === "enter" && !time) this.#counts.already++;
    else if (time && FIRING.includes(kind)) {
      const slot = roundDown(at, this.#step);
      this.#slots.set(slot, (this.#slots.get(slot) ?? 0) + 1);
      this.#counts.fired++;
      this.#from = Math.min(this.#from, at);
      this.#last = at;
      this.#feed.take(delivery, false);
    }
    this.#drawSoon();
  }

  #end(outcome, action) {
    this.#stream.stop();
    this.#outcome = outcome;
    redraw(this.#action, action);
    this.#draw();
    this.#headline.setAttribute("aria-busy", false);
  }

  #draw() {
    const { fired, resolved, already, late } = this.#counts;
    const times = h("strong", fired === 1 ? "once" : count(fired, "time"));
    const words = {
      whole: fired ? ["This would have fired ", times, ` in ${this.#period}`] : `This would not have fired in ${this.#period}`,
      cut: ["It had fired ", times, " when the backtest stopped"],
    };
    redraw(this.#headline, words[this.#outcome] ?? [h("span.spinner"), " Replaying… fired ", times, " so far"]);
    const shown = [
      fired > 0 && ["Last fired", moment(this.#last)],
      fired > 0 && [`Most in ${duration(this.#step)}`, number(Math.max(...this.#slots.values()))],
      this.#isView && ["Resolved", number(resolved)],
      already > 0 && ["Already so at the start", number(already)],
      late > 0 && ["Late events", number(late)],
    ];
    redraw(this.#figures, shown.some(Boolean) && figures(shown.filter(Boolean)));
    if (!this.#step) return;
    const slots = [...this.#slots].map(([time, firings]) => ({ time, values: [firings] }));
    const [from, to] = [roundDown(this.#from, this.#step), roundDown(Math.max(this.#to, this.#last), this.#step) + this.#step];
    this.#chart.show({ slots, series: ["fired"], step: this.#step, from, to, stacked: true });
    this.#feed.draw();
  }
}
