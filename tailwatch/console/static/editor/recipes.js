// The list of ready queries.

import { arrowKeys } from "../widgets/controls.js";
import { h } from "../widgets/dom.js";

export class RecipeList {
  #buttons = new Map();

  constructor(recipes, onChoose) {
    const isWide = matchMedia("(min-width: 961px)");
    const choose = (recipe) => {
      this.element.open = isWide.matches;
      if (!isWide.matches) this.element.firstChild.focus();
      onChoose(recipe);
    };
    for (const recipe of recipes) {
      this.#buttons.set(recipe, h("button", { type: "button", onclick: () => choose(recipe) }, recipe.title));
    }
    const groups = [...Map.groupBy(recipes, ({ group }) => group)].map(([title, members]) =>
      h("div", { role: "group", "aria-label": title }, h("h2", title), members.map((each) => this.#buttons.get(each))),
    );
    const list = h("div.recipe-groups", { role: "toolbar", "aria-orientation": "vertical", "aria-label": "Recipes" }, groups);
    arrowKeys(list, "button");
    this.element = h("details.recipes", { open: isWide.matches }, h("summary", "Recipes"), list);
  }

  /** Marks the recipe whose query is this text, if there is one. */
  markCurrent(text) {
    for (const [{ query }, button] of this.#buttons) button.setAttribute("aria-current", query.trim() === text.trim());
  }
}
