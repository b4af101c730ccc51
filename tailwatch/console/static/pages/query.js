// Write a query, watch it, backtest it, and save it.

import { valueOf } from "../editor/parameters.js";
import { RecipeList } from "../editor/recipes.js";
import { Workbench } from "../editor/workbench.js";
import { Backtest, PERIODS } from "../results/backtest.js";
import { Live } from "../results/live.js";
import { planPanel } from "../results/plan.js";
import { addressOf, noteAddress } from "../shell/address.js";
import { recall, remember } from "../shell/tab_storage.js";
import { button, copyButton, select } from "../widgets/controls.js";
import { h, redraw } from "../widgets/dom.js";
import { parseDuration } from "../widgets/format.js";
import { empty } from "../widgets/states.js";
import { Tabs } from "../widgets/tabs.js";
import { openSaveDialog } from "./save.js";

const REPLAYS = { now: "nothing", "5m": "5 minutes", "1h": "1 hour", "1d": "24 hours", "7d": "7 days", earliest: "all history" };

/**
 * What the tab remembers of this page. What `ran` names runs again when the viewer returns, or switches principal in the demo.
 * @typedef {import("../editor/workbench.js").Written & {replay?: string, period?: string, ran?: "live" | "backtest", editing?: string}} Draft
 */

/** @param {Draft} draft */
export function openInEditor(draft) {
  remember("draft", draft);
  location.hash = addressOf("query");
}

export const queryPage = (context) => new QueryPage(context).element;

/** Chooses the draft to open with. A query from a link is only shown, and does not run until the viewer says so. */
function firstDraft({ params, site }) {
  if (!params.has("q")) {
    const [tour] = site.demo?.recipes ?? [];
    return recall("draft") ?? (tour ? { query: tour.query.trim(), replay: tour.replay, ran: "live" } : { query: "" });
  }
  noteAddress("query");
  const given = [...params].filter(([name]) => name.startsWith("$"));
  return { query: params.get("q"), parameters: Object.fromEntries(given.map(([name, text]) => [name.slice(1), valueOf(text)])) };
}

class QueryPage {
  #context;
  #draft;
  #workbench;
  #recipes;
  #replay;
  #period;
  #tabs;
  #panels = { live: h("div"), backtest: h("div"), plan: h("div") };
  #runs = { live: null, backtest: null };
  #stale = h("p.stale", { hidden: true }, "The query has been edited. These results are of the one that last ran.");

  constructor(context) {
    this.#context = context;
    const draft = (this.#draft = firstDraft(context));
    this.#recipes = new RecipeList([...(context.site.demo?.recipes ?? []), ...context.site.recipes], (recipe) => this.#choose(recipe));
    this.#workbench = new Workbench(context, { onEdit: () => this.#keep({ ran: undefined }), onVerdict: (explanation) => this.#showPlan(explanation) });
    this.#replay = select(Object.entries(REPLAYS), draft.replay ?? "1h", { onchange: () => this.#changed("live") });
    this.#period = select(Object.entries(PERIODS), draft.period ?? "7d", { onchange: () => this.#changed("backtest") });
    this.#tabs = new Tabs("Results", { Live: this.#panels.live, Backtest: this.#panels.backtest, Plan: this.#panels.plan });
    this.#tabs.element.firstChild.after(this.#stale);
    const editor = h("section.card", { "aria-label": "Editor", onkeydown: (event) => this.#pressed(event) }, this.#workbench.element, this.#toolbar());
    this.element = h("div.query-page", h("h1.unseen", "Query"), this.#recipes.element, h("div.stack", editor, this.#tabs.element));
    this.#clear();
    this.#workbench.load(draft);
    if (draft.ran) this.#run(draft.ran);
    else this.#workbench.check();
  }

  #toolbar() {
    const run = button("Run", () => this.#run("live"), { kind: "primary", icon: "play", title: "Ctrl+Enter" });
    const backtest = button("Backtest", () => this.#run("backtest"), { icon: "history", title: "Ctrl+Shift+Enter" });
    return h(
      "div.toolbar",
      h("div.row", run, h("label.row.muted", "Replay", this.#replay)),
      h("div.row", backtest, h("label.row.muted", "Over", this.#period)),
      h("div.row.last", copyButton("Copy link", () => this.#link(), "link"), this.#saveButton("Save…")),
    );
  }

  #saveButton(text, kind) {
    const onclick = async () => {
      const { question } = this.#workbench;
      const explanation = await this.#workbench.check();
      if (explanation) openSaveDialog(this.#context, question, explanation, this.#draft.editing);
    };
    return button(text, onclick, { kind, icon: "bell" });
  }

  #link() {
    const { query, parameters } = this.#workbench.written;
    const values = Object.entries(parameters).map(([name, value]) => [`$${name}`, JSON.stringify(value)]);
    return new URL(addressOf("query", [["q", query], ...values]), location.href).href;
  }

  #pressed(event) {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    this.#run(event.shiftKey ? "backtest" : "live");
  }

  #keep(changes) {
    this.#draft = { ...this.#draft, ...this.#workbench.written, replay: this.#replay.value, period: this.#period.value, ...changes };
    remember("draft", this.#draft);
    this.#recipes.markCurrent(this.#draft.query);
    this.#stale.hidden = !this.#hasRunAnother();
  }

  #hasRunAnother() {
    return Object.values(this.#runs).some((run) => run && run.asked !== JSON.stringify(this.#workbench.question));
  }

  #changed(what) {
    this.#keep();
    if (this.#runs[what]) this.#run(what);
  }

  #choose(recipe) {
    this.#replay.value = recipe.replay ?? this.#replay.value;
    this.#workbench.load(recipe, { undoable: true });
    this.#keep({ editing: undefined });
    this.#run(recipe.backtest ? "backtest" : "live");
  }

  #clear() {
    for (const run of Object.values(this.#runs)) run?.controller.abort();
    this.#runs = { live: null, backtest: null };
    redraw(this.#panels.live, empty("Run a query to watch it", "It replays the history that you choose, and then follows new events. Ctrl+Enter runs it."));
    redraw(this.#panels.backtest, empty("Would it have fired?", "A backtest replays the query over the past, and shows each firing on a timeline."));
  }

  #showPlan(explanation) {
    redraw(this.#panels.plan, explanation ? planPanel(explanation, this.#context.language) : empty("No plan yet", "A query that is accepted has one."));
  }

  /** @param {"live" | "backtest"} what */
  async #run(what) {
    const { question } = this.#workbench;
    const explanation = await this.#workbench.check();
    const asked = JSON.stringify(question);
    if (!explanation || asked !== JSON.stringify(this.#workbench.question)) return;
    if (this.#hasRunAnother()) this.#clear();
    this.#runs[what]?.controller.abort();
    const controller = new AbortController();
    this.#runs[what] = { controller, asked };
    const context = { ...this.#context, api: this.#context.api.until(controller.signal) };
    const result = what === "live" ? this.#live(context, explanation, question) : this.#backtest(context, explanation, question);
    redraw(this.#panels[what], result.element);
    this.#tabs.show(what === "live" ? "Live" : "Backtest");
    this.#keep({ ran: what });
  }

  #live(context, explanation, question) {
    const replay = this.#replay.value;
    const start = parseDuration(replay) ? new Date(Date.now() - parseDuration(replay)).toISOString() : replay;
    const replayAll = () => {
      this.#replay.value = "earliest";
      this.#run("live");
    };
    const request = { method: "POST", path: "v1/subscribe", body: { ...question, start, includeTime: true } };
    return new Live(context, explanation, request, replay !== "earliest" && button("Replay all history", replayAll));
  }

  #backtest(context, explanation, question) {
    return new Backtest(context, explanation, question, this.#period.value, this.#saveButton("Save as a subscription…", "primary"));
  }
}
