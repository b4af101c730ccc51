// The editor with its parameters, and the result of the server's check of them.

import { debounced } from "../api/waiting.js";
import { boundInBrief } from "../results/plan.js";
import { badge, button } from "../widgets/controls.js";
import { h, newId, redraw } from "../widgets/dom.js";
import { sentence } from "../widgets/format.js";
import { Editor } from "./editor.js";
import { Parameters } from "./parameters.js";
import { parameterNames } from "./tokens.js";

const CHECK_AFTER = 350;

/** @typedef {{query: string, parameters?: object, secretNames?: string[]}} Written Secret values are never part of it. */

export class Workbench {
  #context;
  #listeners;
  #editor;
  #parameters;
  #checks = 0;
  /** Whether the query is checked as a one-off query, which may have stages that a subscription may not. */
  isOneOff = false;
  #verdict = h("div.verdict", { id: newId(), role: "status" });
  #checkSoon = debounced(() => this.check(), CHECK_AFTER);

  /** @param {{onEdit: () => void, onVerdict: (explanation: ?object) => void}} listeners */
  constructor(context, listeners) {
    this.#context = context;
    this.#listeners = listeners;
    this.#editor = new Editor(context, { describedBy: this.#verdict.id, onChange: () => this.#edited() });
    this.#parameters = new Parameters(() => this.#edited());
    this.element = h("div", this.#editor.element, this.#parameters.element, this.#verdict);
  }

  /** The query and its parameters, in the form that an API request takes. */
  get question() {
    return { query: this.#editor.text, ...this.#parameters.values };
  }

  /** @returns {Written} */
  get written() {
    const { query, parameters } = this.question;
    return { query, parameters, secretNames: this.#parameters.secretNames };
  }

  /** @param {Written} written */
  load({ query, parameters, secretNames }, { undoable = false } = {}) {
    this.#parameters.reset(parameters, secretNames);
    if (undoable) this.#editor.replaceAll(query.trim());
    else this.#editor.text = query;
    this.#edited();
  }

  /** @returns {Promise<?object>} The explanation, or null if the query is refused. */
  async check() {
    const [turn, { api }, question] = [++this.#checks, this.#context, this.question];
    let [explanation, error] = [null, null];
    try {
      if (question.query.trim()) explanation = await api.post("v1/explain", { ...question, mode: this.isOneOff ? "batch" : undefined });
    } catch (refusal) {
      error = refusal;
    }
    if (api.signal.aborted) return null;
    if (turn === this.#checks) this.#show(explanation, error);
    return explanation;
  }

  #edited() {
    this.#checks++; // ignore a check that is still running, since it is of the old text
    this.#parameters.showFor(parameterNames(this.#editor.text, this.#context.language));
    this.#listeners.onEdit();
    this.#checkSoon();
  }

  #show(explanation, error) {
    const { span } = error ?? {};
    const warnings = explanation?.warnings ?? [];
    this.#editor.mark(span, warnings.map((each) => each.span).filter(Boolean));
    this.#verdict.classList.toggle("refused", Boolean(error));
    if (error) {
      redraw(this.#verdict, this.#finding(error, "danger"));
    } else if (explanation) {
      const { shape, bound } = explanation;
      const doubts = warnings.map((each) => h("div.warned", this.#finding(each, "warning")));
      redraw(this.#verdict, badge(shape, "info"), h("span", { title: sentence(bound.words) }, boundInBrief(bound)), doubts);
    } else {
      redraw(this.#verdict, "Write a query, or choose a recipe. Ctrl+Space suggests what can come next.");
    }
    this.#listeners.onVerdict(explanation);
  }

  /** An error or a warning, with a link that selects its span. */
  #finding({ code, message, span }, tone) {
    const place = span && button(`Line ${span.line}, column ${span.column}`, () => this.#editor.select(span), { kind: "link" });
    return [badge(code, tone), h("span", message), place];
  }
}
