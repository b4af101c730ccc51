// Make elements. A string is always a text node: nothing in the console parses HTML.

const isAttributes = (value) => value?.constructor === Object;

function fill(element, classes, parts) {
  if (classes.length) element.classList.add(...classes.filter(Boolean));
  for (const [name, value] of Object.entries(isAttributes(parts[0]) ? parts.shift() : {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (typeof value === "boolean" && name.startsWith("aria-")) element.setAttribute(name, value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(parts));
  return element;
}

const present = (children) => children.flat(Infinity).filter((child) => child != null && child !== false && child !== "");

/**
 * `h("a.quiet", {href}, "text", child)`. The attributes may be left out, and null and false children are skipped.
 * An object from the API must be made text first, or it would be read as the attributes.
 */
export function h(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElement(tag), classes, parts);
}

export function svg(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, parts);
}

/** Replaces an element's children, and keeps the focus and any horizontal scroll position among them. */
export function redraw(element, ...children) {
  const nameOf = (each) => each.getAttribute("href") ?? each.getAttribute("aria-label") ?? each.textContent;
  const focused = element.contains(document.activeElement) && document.activeElement !== element && nameOf(document.activeElement);
  const scrolls = [...element.querySelectorAll(".scroll")].map((each) => each.scrollLeft);
  element.replaceChildren(...present(children));
  element.querySelectorAll(".scroll").forEach((each, at) => scrolls[at] && (each.scrollLeft = scrolls[at]));
  if (focused === false) return;
  const same = [...element.querySelectorAll("a, button, [tabindex]")].find((each) => nameOf(each) === focused);
  if (!same) element.tabIndex = -1;
  (same ?? element).focus({ preventScroll: true });
}

let lastId = 0;
export const newId = () => `id-${++lastId}`;
