// The list of suggestions below the caret. The focus stays in the text.

import { h, newId } from "../widgets/dom.js";

export class SuggestionList {
  #input;
  #onChoose;
  #suggestions = [];
  /** The suggestion that the viewer has picked, or -1. */
  #at = -1;
  element = h("ul.suggestions", { id: newId(), role: "listbox", "aria-label": "Suggestions", tabindex: -1, hidden: true });

  constructor(input, onChoose) {
    this.#input = input;
    this.#onChoose = onChoose;
    input.setAttribute("aria-autocomplete", "list");
    input.setAttribute("aria-controls", this.element.id);
    this.element.addEventListener("mousedown", (event) => event.preventDefault());
  }

  /** @returns {?import("./completion.js").Suggestion} The one that Tab takes: the picked one, or else the first. */
  get current() {
    return this.element.hidden ? null : this.#suggestions[Math.max(this.#at, 0)];
  }

  get hasPick() {
    return this.#at >= 0;
  }

  /** @param {DOMRect} anchor Where the word that is being typed is in the viewport. */
  open(suggestions, anchor) {
    const option = (each) =>
      h("li", { id: newId(), role: "option", onclick: () => this.#onChoose(each) }, h("span", each.text), h("span.muted", each.detail));
    this.#suggestions = suggestions;
    this.element.replaceChildren(...suggestions.map(option));
    this.element.hidden = false;
    const frame = this.element.offsetParent.getBoundingClientRect();
    this.element.style.left = `${Math.max(0, Math.min(anchor.left - frame.left - 12, frame.width - this.element.offsetWidth))}px`;
    this.element.style.top = `${anchor.bottom - frame.top + 4}px`;
    this.element.scrollTop = 0;
    this.#at = -1;
    this.#input.removeAttribute("aria-activedescendant");
  }

  /** @param {1 | -1} by */
  move(by) {
    const options = [...this.element.children];
    this.#at = (Math.max(this.#at + by, -1) + options.length) % options.length;
    options.forEach((option, at) => option.setAttribute("aria-selected", at === this.#at));
    options[this.#at].scrollIntoView({ block: "nearest" });
    this.#input.setAttribute("aria-activedescendant", options[this.#at].id);
  }

  close() {
    this.element.hidden = true;
    this.#input.removeAttribute("aria-activedescendant");
  }
}
