// The bar above every page: the sections, and who is signed in.

import { button } from "../widgets/controls.js";
import { h } from "../widgets/dom.js";
import { addressOf } from "./address.js";
import { themeButton } from "./theme.js";

const SECTIONS = { query: "Query", subscriptions: "Subscriptions", resources: "Resources", insights: "Insights" };

export class Header {
  #actions;
  #nav = h("nav", { "aria-label": "Sections" });
  #viewer = h("div.viewer");
  #switch = null;

  constructor(actions) {
    this.#actions = actions;
    this.element = h(
      "header.bar",
      h("button.skip", { type: "button", onclick: actions.onSkip }, "Skip to the page"),
      h("a.brand", { href: addressOf("query") }, h("img", { src: "icon.svg", alt: "", width: 24, height: 24 }), "Tailwatch"),
      this.#nav,
      this.#viewer,
      themeButton(),
    );
  }

  /** Without a principal, nobody is signed in. */
  show({ page, principal, demo }) {
    const link = ([name, title]) =>
      h("a", { href: addressOf(name), "aria-current": name.startsWith(page) ? "page" : null }, title);
    this.#nav.replaceChildren(...(principal ? Object.entries(SECTIONS).map(link) : []));
    if (!principal) this.#viewer.replaceChildren();
    else if (demo) this.#showSwitch(demo.principals, principal);
    else this.#viewer.replaceChildren(h("span.who", principal), button("Sign out", this.#actions.onSignOut, { kind: "quiet" }));
  }

  /** Shows the demo's switch of principals. It is built only once, so that it keeps the keyboard's focus. */
  #showSwitch(principals, current) {
    const choice = ({ name, sees }) =>
      h(
        "label",
        { title: `${name} sees ${sees}` },
        h("input", { type: "radio", name: "principal", value: name, checked: name === current, onchange: () => this.#actions.onSwitch(name) }),
        name,
      );
    if (!this.#switch?.isConnected) {
      this.#switch = h("div.segments", { role: "radiogroup", "aria-label": "View as" }, principals.map(choice));
      this.#viewer.replaceChildren(h("span.muted.wide-only", "View as"), this.#switch, h("span.sight.muted.wide-only"));
    }
    this.#viewer.lastChild.textContent = `sees ${principals.find(({ name }) => name === current).sees}`;
  }
}
