// Buttons, fields and the other small parts of a form.

import { h, newId } from "./dom.js";
import { icon } from "./icons.js";

/** @param {{kind?: string, icon?: string, label?: string, title?: string}} options `label` is for screen readers. */
export function button(text, onclick, { kind = "", icon: name, label, title } = {}) {
  return h(`button.${kind}`, { type: "button", onclick, "aria-label": label, title }, name && icon(name), text);
}

export function field(label, control, hint) {
  control.id = newId();
  const described = hint && h("p.hint", { id: newId() }, hint);
  if (described) control.setAttribute("aria-describedby", described.id);
  return h("div.field", h("label", { for: control.id }, label), control, described);
}

/** @param {[value: string, text: string][]} options */
export function select(options, chosen, attributes = {}) {
  return h("select", attributes, options.map(([value, text]) => h("option", { value, selected: value === chosen }, text)));
}

export function checkbox(text, attributes) {
  return h("label.check", h("input", { type: "checkbox", ...attributes }), text);
}

export const badge = (text, tone = "") => h(`span.badge.${tone}`, text);

/** The clipboard exists only over HTTPS or on loopback, so elsewhere there is no button. */
export function copyButton(text, getValue, name = "copy") {
  if (!navigator.clipboard) return null;
  const words = h("span", { "aria-live": "polite" }, text);
  async function copy() {
    words.textContent = await navigator.clipboard.writeText(getValue()).then(() => "Copied", () => "Not copied");
    setTimeout(() => (words.textContent = text), 1500);
  }
  return button(words, copy, { kind: "quiet", icon: name });
}

/** Makes a group of controls one stop for Tab, with the arrow keys moving inside it. */
export function arrowKeys(group, selector, onMove) {
  const items = () => [...group.querySelectorAll(selector)];
  const stopAt = (item) => items().forEach((each) => (each.tabIndex = each === item ? 0 : -1));
  group.addEventListener("focusin", ({ target }) => target.matches(selector) && stopAt(target));
  group.addEventListener("keydown", (event) => {
    const [all, at] = [items(), items().indexOf(event.target)];
    const to = { ArrowDown: at + 1, ArrowRight: at + 1, ArrowUp: at - 1, ArrowLeft: at - 1, Home: 0, End: -1 }[event.key];
    if (at < 0 || to === undefined) return;
    event.preventDefault();
    all.at(to % all.length).focus();
    onMove?.(document.activeElement);
  });
  stopAt(items()[0]);
}
