// Modal dialogs. The browser keeps the focus inside, closes on Escape, and gives the focus back.

import { button } from "./controls.js";
import { h } from "./dom.js";
import { reporting } from "./states.js";

export function openDialog(title, ...content) {
  const close = button("", () => dialog.close(), { kind: "quiet.square", icon: "cross", label: "Close" });
  const dialog = h(
    "dialog",
    { "aria-label": title, onclose: () => dialog.remove() },
    h("div.card-heading", h("h2", title), close),
    h("div.padded.stack", content),
  );
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** Asks before something that cannot be undone. A failure shows in the dialog. */
export function confirmThen(title, consequence, verb, action) {
  const trouble = h("div");
  const go = reporting(trouble, async () => {
    await action();
    dialog.close();
  });
  const cancel = button("Cancel", () => dialog.close());
  const dialog = openDialog(title, h("p", consequence), trouble, h("div.row.end", cancel, button(verb, go, { kind: "danger" })));
  cancel.focus();
}
