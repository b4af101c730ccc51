// Write a query, watch it, backtest it, run it as of a time, and save it.

import { debounced } from "../api/waiting.js";
import { DraftPlace, linkTo } from "../editor/drafts.js";
import { RecipeList } from "../editor/recipes.js";
import { Workbench } from "../editor/workbench.js";
import { Backtest, PERIODS } from "../results/backtest.js";
import { Live } from "../results/live.js";
import { onceResults } from "../results/once.js";
import { planPanel } from "../results/plan.js";
import { addressOf } from "../shell/address.js";
import { button, copyButton, select } from "../widgets/controls.js";
import { h, redraw } from "../widgets/dom.js";
import { parseDuration } from "../widgets/format.js";
import { empty, failure, notice } from "../widgets/states.js";
import { Tabs } from "../widgets/tabs.js";
import { TimeInput } from "../widgets/time_input.js";
import { openSaveDialog } from "./save.js";

const REPLAYS = { now: "nothing", "5m": "5 minutes", "1h": "1 hour", "1d": "24 hours", "7d": "7 days", earliest: "all history" };
const DEFAULTS = { replay: "1h", period: "7d" };
const TABS = { live: "Live", backtest: "Backtest", once: "Once", plan: "Plan" };
const NOTE_ADDRESS_AFTER = 200;
/** With less of the results than this in sight, in pixels, a run scrolls to them. */
const LEAST_IN_SIGHT = 320;

export const queryPage = (context) => new QueryPage(context).element;

/** A recipe brings all its settings, so that it does not depend on what ran before it. */
function draftOfRecipe({ query, parameters, replay = "7d", backtest }) {
  return { query: query.trim(), parameters, replay, period: DEFAULTS.period, mode: backtest ? "backtest" : "live" };
}

const chosen = (choices, value, otherwise) => (Object.hasOwn(choices, value) ? value : otherwise);

class QueryPage {
  #context;
  /** @type {import("../editor/drafts.js").Draft} */
  #draft;
  #place = new DraftPlace();
  #showAddressSoon = debounced(() => this.#context.api.signal.aborted || this.#place.show(), NOTE_ADDRESS_AFTER);
  #editNotice = h("div");
  #workbench;
  #recipes;
  #replay;
  #period;
  #asOf;
  #tabs;
  #panels = { live: h("div"), backtest: h("div"), once: h("div"), plan: h("div") };
  #runs = {};
  #stale = h("p.stale", { hidden: true }, "The query has been edited. These results are of the one that last ran.");

  constructor(context) {
    this.#context = context;
    const { draft: found, isFromLink } = this.#place.find(context.params);
    const [tour] = context.site.demo?.recipes ?? [];
    const draft = (this.#draft = found ?? (tour ? draftOfRecipe(tour) : { query: "" }));
    this.#recipes = new RecipeList([...(context.site.demo?.recipes ?? []), ...context.site.recipes], (recipe) => this.#choose(recipe));
    this.#workbench = new Workbench(context, { onEdit: () => this.#keep({ mode: undefined }), onVerdict: (explanation) => this.#showPlan(explanation) });
    this.#replay = select(Object.entries(REPLAYS), chosen(REPLAYS, draft.replay, DEFAULTS.replay), { onchange: () => this.#changed("live") });
    this.#period = select(Object.entries(PERIODS), chosen(PERIODS, draft.period, DEFAULTS.period), { onchange: () => this.#changed("backtest") });
    this.#asOf = new TimeInput("past", { value: draft.asOf });
    const panels = Object.fromEntries(Object.entries(TABS).map(([name, title]) => [title, this.#panels[name]]));
    this.#tabs = new Tabs("Results", panels, (title) => this.#showTab(title));
    this.#tabs.element.firstChild.after(this.#stale);
    this.#tabs.element.classList.add("results");
    const editor = h("section.card", { "aria-label": "Editor", onkeydown: (event) => this.#pressed(event) }, this.#recipes.about, this.#workbench.element, this.#toolbar());
    this.element = h("div.query-page", h("h1.unseen", "Query"), this.#recipes.element, h("div.stack", this.#editNotice, editor, this.#tabs.element));
    this.#clear();
    this.#workbench.load(draft);
    this.#setEditing(draft.editing?.principal === context.capabilities.principal ? draft.editing : undefined);
    if (draft.mode) this.#run(draft.mode, { reveal: Boolean(isFromLink) });
    else this.#workbench.check();
    this.#place.show();
  }

  /** Begins the edit of a subscription, or without one ends it. */
  #setEditing(editing) {
    this.#keep({ editing });
    if (!editing) return redraw(this.#editNotice);
    const link = h("a", { href: addressOf("subscription", { name: editing.name, owner: editing.principal }) }, editing.name);
    const stop = button("Stop editing", () => this.#setEditing(undefined));
    redraw(this.#editNotice, notice("info", ["Editing ", link, ". Save changes that subscription."], stop));
  }

  /** The address names the results that are in sight. */
  #showTab(title) {
    const mode = title.toLowerCase();
    if (this.#runs[mode] && !this.#hasRunAnother()) this.#settle({ mode });
  }

  #toolbar() {
    const run = button("Run", () => this.#run("live"), { kind: "primary", icon: "play", title: "Ctrl+Enter" });
    const backtest = button("Backtest", () => this.#run("backtest"), { icon: "history", title: "Ctrl+Shift+Enter" });
    const runOnce = (event) => {
      event.preventDefault();
      this.#run("once");
    };
    return h(
      "div.toolbar",
      h("div.row", run, h("label.row.muted", "Replay", this.#replay)),
      h("div.row", backtest, h("label.row.muted", "Over", this.#period)),
      h("form.row", { onsubmit: runOnce }, h("button", { type: "submit" }, "Run once"), h("label.row.muted", "As of", this.#asOf.element)),
      h("div.row.last", copyButton("Copy link", () => linkTo(this.#draft), "link"), this.#saveButton("Save…")),
    );
  }

  #saveButton(text, kind) {
    const onclick = async () => {
      const { question } = this.#workbench;
      this.#workbench.isOneOff = false;
      const explanation = await this.#workbench.check();
      const options = { editing: this.#draft.editing?.name, onSaved: () => this.#setEditing(undefined) };
      if (explanation && !document.querySelector("dialog")) openSaveDialog(this.#context, question, explanation, options);
    };
    return button(text, onclick, { kind, icon: "bell" });
  }

  #pressed(event) {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    this.#run(event.shiftKey ? "backtest" : "live");
  }

  #keep(changes) {
    this.#draft = { ...this.#draft, ...this.#workbench.written, replay: this.#replay.value, period: this.#period.value, ...changes };
    this.#place.keep(this.#draft);
    this.#showAddressSoon();
    this.#recipes.markCurrent(this.#draft.query);
    this.#stale.hidden = !this.#hasRunAnother();
  }

  /** Like `#keep`, but the address changes at once. Browsers limit how often it may, so typing does not use this. */
  #settle(changes) {
    this.#keep(changes);
    this.#place.show();
  }

  #hasRunAnother() {
    return Object.values(this.#runs).some((run) => run.asked !== JSON.stringify(this.#workbench.question));
  }

  #changed(what) {
    this.#settle();
    if (this.#runs[what]) this.#run(what);
  }

  #choose(recipe) {
    const draft = draftOfRecipe(recipe);
    if (draft.query !== this.#draft.query) this.#place.moveOn(draft);
    [this.#replay.value, this.#period.value] = [draft.replay, draft.period];
    this.#workbench.load(draft, { undoable: true });
    this.#asOf.set(undefined);
    this.#keep({ asOf: undefined });
    this.#setEditing(undefined);
    this.#run(draft.mode);
  }

  #clear() {
    for (const run of Object.values(this.#runs)) run.controller.abort();
    this.#runs = {};
    redraw(this.#panels.live, empty("Run a query to watch it", "It replays the history that you choose, and then follows new events. Ctrl+Enter runs it."));
    redraw(this.#panels.backtest, empty("Would it have fired?", "A backtest replays the query over the past, and shows each firing on a timeline."));
    redraw(this.#panels.once, empty("How did things stand?", `Run once gives the query's answer as of one time. ${this.#asOf.hint}`));
  }

  #showPlan(explanation) {
    redraw(this.#panels.plan, explanation ? planPanel(explanation, this.#context.language) : empty("No plan yet", "A query that is accepted has one."));
  }

  /** @param {"live" | "backtest" | "once"} what */
  async #run(what, { reveal = true } = {}) {
    try {
      if (what === "once") this.#keep({ asOf: this.#asOf.read() });
    } catch (error) {
      return this.#showResult(what, h("div.notices", failure(error)), reveal);
    }
    this.#settle({ mode: what });
    this.#workbench.isOneOff = what === "once";
    this.#recipes.dropOldDescription();
    const { question } = this.#workbench;
    const explanation = await this.#workbench.check();
    const asked = JSON.stringify(question);
    if (!explanation || asked !== JSON.stringify(this.#workbench.question)) return;
    if (this.#hasRunAnother()) this.#clear();
    this.#runs[what]?.controller.abort();
    const controller = new AbortController();
    this.#runs[what] = { controller, asked };
    const context = { ...this.#context, api: this.#context.api.until(controller.signal) };
    const start = { live: this.#live, backtest: this.#backtest, once: this.#once }[what];
    this.#showResult(what, start.call(this, context, explanation, question), reveal);
  }

  #showResult(what, element, reveal) {
    redraw(this.#panels[what], element);
    this.#tabs.show(TABS[what]);
    if (reveal) this.#reveal();
  }

  /** On a phone the editor fills the screen, so the results get all of it. Elsewhere the editor stays in sight. */
  #reveal() {
    const { top } = this.#tabs.element.getBoundingClientRect();
    const lacking = top + LEAST_IN_SIGHT - innerHeight;
    if (lacking > 0) scrollBy(0, matchMedia("(max-width: 600px)").matches ? top : Math.min(lacking, top));
  }

  #live(context, explanation, question) {
    const replay = this.#replay.value;
    const start = parseDuration(replay) ? new Date(Date.now() - parseDuration(replay)).toISOString() : replay;
    const replayAll = () => {
      this.#replay.value = "earliest";
      this.#run("live");
    };
    const request = { method: "POST", path: "v1/subscribe", body: { ...question, start, includeTime: true } };
    return new Live(context, explanation, request, { emptyAction: replay !== "earliest" && button("Replay all history", replayAll) }).element;
  }

  #backtest(context, explanation, question) {
    return new Backtest(context, explanation, question, this.#period.value, this.#saveButton("Save as a subscription…", "primary")).element;
  }

  #once(context, explanation, question) {
    return onceResults(context, explanation, question, this.#draft.asOf);
  }
}
