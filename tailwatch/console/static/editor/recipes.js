// The list of ready queries.

import { arrowKeys } from "../widgets/controls.js";
import { h } from "../widgets/dom.js";

export class RecipeList {
  #buttons = new Map();
  /** Says what the current recipe finds. The page puts it above the editor. */
  about = h("p.about", { hidden: true });

  constructor(recipes, onChoose) {
    const isWide = matchMedia("(min-width: 961px)");
    const choose = (recipe) => {
      this.element.open = isWide.matches;
      if (!isWide.matches) this.element.firstChild.focus();
      onChoose(recipe);
    };
    for (const recipe of recipes) {
      this.#buttons.set(recipe, h("button", { type: "button", title: recipe.description, onclick: () => choose(recipe) }, recipe.title));
    }
    const groups = [...Map.groupBy(recipes, ({ group }) => group)].map(([title, members]) =>
      h("div", { role: "group", "aria-label": title }, h("h2", title), members.map((each) => this.#buttons.get(each))),
    );
    const list = h("div.recipe-groups", { role: "toolbar", "aria-orientation": "vertical", "aria-label": "Recipes" }, groups);
    arrowKeys(list, "button");
    this.element = h("details.recipes", { open: isWide.matches }, h("summary", "Recipes"), list);
  }

  /** Takes the description away if the query is no longer that recipe's. */
  dropOldDescription() {
    if (this.about.classList.contains("changed")) this.about.hidden = true;
  }

  /** Marks and describes the recipe whose query is this text, if there is one. */
  markCurrent(text) {
    const current = [...this.#buttons.keys()].find(({ query }) => query.trim() === text.trim());
    for (const [recipe, button] of this.#buttons) button.setAttribute("aria-current", recipe === current);
    // The description stays while the recipe is being changed, so that the editor does not move under the caret.
    if (current) this.about.replaceChildren(h("strong", `${current.title}. `), current.description);
    this.about.hidden = !current && (this.about.hidden || !text.trim());
    this.about.classList.toggle("changed", !current);
  }
}
