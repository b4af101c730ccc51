// The bar above every page: the sections, how much is firing, who is signed in, and for which team.

import { button, select } from "../widgets/controls.js";
import { h, redraw } from "../widgets/dom.js";
import { addressOf } from "./address.js";
import { themeButton } from "./theme.js";

const SECTIONS = { alerts: "Alerts", query: "Query", subscriptions: "Subscriptions", resources: "Resources", insights: "Insights" };

export class Header {
  #actions;
  #nav = h("nav", { "aria-label": "Sections" });
  #viewer = h("div.viewer");
  #switch = null;
  #firing = h("div.count");
  #teams = h("div.teams");
  #teamsShown = null;

  constructor(actions) {
    this.#actions = actions;
    this.element = h(
      "header.bar",
      h("button.skip", { type: "button", onclick: actions.onSkip }, "Skip to the page"),
      h("a.brand", { href: addressOf("alerts") }, h("img", { src: "icon.svg", alt: "", width: 24, height: 24 }), "Tailwatch"),
      this.#nav,
      h("div.standing", this.#firing, this.#teams),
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

  showFiring(link) {
    redraw(this.#firing, link);
  }

  /** Lets a member choose between itself and its teams. The list is rebuilt only if it changes, so that it keeps the focus. */
  showTeams(viewer, current) {
    const choices = viewer?.teams.length ? [["", viewer.principal], ...viewer.teams.map((team) => [team, `team ${team}`])] : null;
    if (this.#teamsShown !== (this.#teamsShown = JSON.stringify(choices))) {
      const onchange = ({ target }) => this.#actions.onTeam(target.value || null);
      redraw(this.#teams, choices && h("label", h("span.muted", "Act as"), select(choices, "", { onchange, "aria-label": "Act as" })));
    }
    if (choices) this.#teams.querySelector("select").value = current ?? "";
    this.#teams.classList.toggle("chosen", Boolean(current));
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
