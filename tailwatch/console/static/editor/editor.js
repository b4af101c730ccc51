// The query editor: a textarea with transparent text, laid over a coloured copy of that text.

import { h } from "../widgets/dom.js";
import { complete } from "./completion.js";
import { highlightedLines, rangeOf } from "./highlight.js";
import { Samples } from "./samples.js";
import { SuggestionList } from "./suggestion_list.js";

export class Editor {
  #language;
  #onChange;
  #samples = new Samples();
  #copy = h("div.editor-copy", { "aria-hidden": true });
  #input;
  #list;
  #completion = null;

  /** @param {import("../main.js").Context} context */
  constructor({ api, language }, { describedBy, onChange }) {
    this.#language = language;
    this.#onChange = onChange;
    this.#input = h("textarea", {
      "aria-label": "Query",
      "aria-describedby": describedBy,
      placeholder: 'from events | where resource.type = "host"',
      spellcheck: "false",
      autocapitalize: "off",
      autocomplete: "off",
      autocorrect: "off",
      oninput: (event) => this.#edited(event),
      onkeydown: (event) => this.#pressed(event),
      onblur: () => this.#list.close(),
      onclick: () => this.#list.close(),
    });
    // Without the sample, the language's own fields are still offered.
    this.#input.addEventListener("focus", () => this.#samples.load(api).catch(() => {}));
    this.#list = new SuggestionList(this.#input, (suggestion) => this.#accept(suggestion));
    this.element = h("div.editor", this.#copy, this.#input, this.#list.element);
  }

  get text() {
    return this.#input.value;
  }

  set text(text) {
    this.#input.value = text;
    this.mark(null);
  }

  /** Replaces the text as if by typing, so that undo brings the old text back. */
  replaceAll(text) {
    const focused = document.activeElement;
    this.#write(0, this.text.length, text);
    this.#list.close();
    this.#input.blur(); // or a phone's keyboard would cover the results
    focused.focus({ preventScroll: true });
  }

  /** Underlines the span of an error, or else those of the warnings. */
  mark(span, doubts = []) {
    this.#input.setAttribute("aria-invalid", Boolean(span));
    const marks = (span ? [span] : doubts).map((each) => rangeOf(this.text, each));
    this.#copy.replaceChildren(...highlightedLines(this.text, this.#language, marks, span ? "fault" : "doubt"));
  }

  select(span) {
    const { start, end } = rangeOf(this.text, span);
    this.#input.focus();
    this.#input.setSelectionRange(start, end);
  }

  #edited({ inputType, data }) {
    this.mark(null);
    const isTyping = inputType === "insertText" && data?.length === 1;
    if (isTyping || (this.#list.current && inputType === "deleteContentBackward")) this.#suggest(false);
    else this.#list.close();
    this.#onChange();
  }

  #suggest(isAsked) {
    this.#completion = complete(this.text, this.#input.selectionStart, this.#language, this.#samples);
    const { start, typed, isExpected, suggestions } = this.#completion;
    const isNews = suggestions.some(({ text }) => text !== typed);
    const followsSpace = this.text[start - 1] === " ";
    if (!isNews || !(isAsked || typed || (isExpected && followsSpace))) return this.#list.close();
    this.#list.open(suggestions, this.#placeOf(start));
    if (isAsked) this.#list.move(1);
  }

  /** Enter takes only a suggestion that the writer has picked. A word that is whole may still be the start of another. */
  #pressed(event) {
    const { key, ctrlKey, metaKey, shiftKey, isComposing } = event;
    const current = this.#list.current;
    const takes = key === "Tab" || (key === "Enter" && this.#list.hasPick);
    if (isComposing) return;
    if (key === " " && ctrlKey) this.#suggest(true);
    else if (!current) return;
    else if (key === "ArrowDown" || key === "ArrowUp") this.#list.move(key === "ArrowDown" ? 1 : -1);
    else if (key === "Escape") this.#list.close();
    else if (takes && !(ctrlKey || metaKey || shiftKey) && current.text !== this.#completion.typed) {
      this.#accept(current);
    } else {
      if (/^(Arrow|Home|End|Page|Enter)/.test(key)) this.#list.close();
      return;
    }
    event.preventDefault();
  }

  #accept({ text }) {
    this.#write(this.#completion.start, this.#completion.end, text);
    this.#list.close();
  }

  #write(start, end, text) {
    this.#input.focus({ preventScroll: true });
    this.#input.setSelectionRange(start, end);
    // execCommand is deprecated, but no other edit enters the browser's undo history.
    if (!document.execCommand("insertText", false, text)) {
      this.#input.setRangeText(text, start, end, "end");
      this.#edited({});
    }
  }

  /** Finds an offset's place on the screen, by measuring the coloured copy. */
  #placeOf(offset) {
    const lines = this.text.slice(0, offset).split("\n");
    const line = this.#copy.children[lines.length - 1];
    let column = lines.at(-1).length;
    for (const { firstChild: piece, nextSibling } of line.children) {
      // Where a line wraps, the end of one piece is on the row above the start of the next.
      if (column < piece.length || !nextSibling) {
        const range = new Range();
        range.setStart(piece, column);
        range.setEnd(piece, column);
        return range.getBoundingClientRect();
      }
      column -= piece.length;
    }
    return line.getBoundingClientRect();
  }
}
