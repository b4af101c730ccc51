// Light or dark: the system's choice, until the viewer makes another.

import { h } from "../widgets/dom.js";
import { icon } from "../widgets/icons.js";

const KEY = "tailwatch theme";

export function themeButton() {
  const root = document.documentElement;
  const system = () => (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  const withStorage = (use) => {
    try {
      return use(localStorage);
    } catch {
      return null;
    }
  };
  const chosen = withStorage((storage) => storage.getItem(KEY));
  if (chosen) root.dataset.theme = chosen;

  function onclick() {
    const theme = (root.dataset.theme ?? system()) === "dark" ? "light" : "dark";
    root.dataset.theme = theme;
    withStorage((storage) => (theme === system() ? storage.removeItem(KEY) : storage.setItem(KEY, theme)));
  }

  const label = "Switch between light and dark";
  return h("button.quiet.square", { type: "button", onclick, "aria-label": label, title: label }, icon("theme"));
}
