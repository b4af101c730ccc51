// A field for each $parameter of the query.

import { parseJson } from "../api/json.js";
import { checkbox } from "../widgets/controls.js";
import { h } from "../widgets/dom.js";

/** Parses JSON, and leaves other text as it is. The server reads that as a duration or timestamp if it needs one. */
export function valueOf(text) {
  try {
    return parseJson(text);
  } catch {
    return text;
  }
}

const textOf = (value) => (typeof value === "string" && valueOf(value) === value ? value : JSON.stringify(value));

export class Parameters {
  /** @type {Map<string, {element: HTMLElement, input: HTMLInputElement}>} */
  #fields = new Map();
  #names = [];
  #onChange;
  element = h("div.parameters", { role: "group", "aria-label": "Parameters" });

  constructor(onChange) {
    this.#onChange = onChange;
  }

  /** Replaces all values with these. */
  reset(values = {}, secretNames = []) {
    this.#fields.clear();
    this.#names = [];
    this.element.replaceChildren();
    for (const [name, value] of Object.entries(values)) this.#add(name, textOf(value), false);
    for (const name of secretNames) this.#add(name, "", true);
  }

  /** Shows a field for each name. A hidden field keeps its value, in case its name is typed again. */
  showFor(names) {
    if (String(names) === String(this.#names)) return;
    this.#names = names;
    this.element.replaceChildren(...names.map((name) => (this.#fields.get(name) ?? this.#add(name, "", false)).element));
  }

  get secretNames() {
    return this.#names.filter((name) => this.#fields.get(name).input.type === "password");
  }

  /** The values, in the form that an API request takes. */
  get values() {
    const given = (names) => {
      const texts = names.map((name) => [name, this.#fields.get(name).input.value]);
      return Object.fromEntries(texts.filter(([, text]) => text).map(([name, text]) => [name, valueOf(text)]));
    };
    const secret = this.secretNames;
    return { parameters: given(this.#names.filter((name) => !secret.includes(name))), secretParameters: given(secret) };
  }

  #add(name, value, isSecret) {
    const input = h("input", { type: isSecret ? "password" : "text", value, autocomplete: "off", spellcheck: "false", oninput: this.#onChange });
    const onchange = ({ target }) => {
      input.type = target.checked ? "password" : "text";
      this.#onChange();
    };
    const secret = checkbox("secret", { checked: isSecret, onchange, "aria-label": `Keep ${name} secret` });
    const field = { input, element: h("div.row", h("label.row", h("code.t-parameter", `$${name}`), input), secret) };
    this.#fields.set(name, field);
    return field;
  }
}
