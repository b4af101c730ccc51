// Save a query as a durable subscription: a new one, in place of another, or under a new name.

import { subscriptionPath } from "../api/http.js";
import { goTo } from "../shell/address.js";
import { button, checkbox, field } from "../widgets/controls.js";
import { openDialog } from "../widgets/dialog.js";
import { h, redraw } from "../widgets/dom.js";
import { awaited, notice, reporting } from "../widgets/states.js";
import { SaveDiff } from "./save_diff.js";
import { SaveSettings } from "./save_settings.js";

/**
 * What Save would do with the name that is typed.
 * @typedef {object} Intent
 * @property {string} verb The text of the button.
 * @property {object} [former] The subscription whose sinks and wording carry over.
 * @property {boolean} [renames] Whether `former` is deleted once the new one is saved.
 * @property {string} [warning]
 * @property {string} [refusal] Why it cannot be saved under this name.
 */

/** @param {{editing?: string, onSaved: () => void}} options `editing` names the subscription that is being edited. */
export function openSaveDialog(context, question, explanation, { editing, onSaved }) {
  const closed = new AbortController();
  const team = context.capabilities === context.viewer ? "" : `, for the team ${context.capabilities.principal}`;
  const dialog = openDialog(
    (editing ? `Save changes to ${editing}` : "Save as a subscription") + team,
    awaited(async () => {
      const taken = await listSubscriptions(context.api);
      const form = new SaveForm(context, question, explanation, { editing, taken, onSaved, closed: closed.signal, onCancel: () => dialog.close() });
      setTimeout(() => form.element.querySelector("input").focus());
      return form.element;
    }),
  );
  dialog.addEventListener("close", () => closed.abort());
}

const listSubscriptions = async (api) => (await api.get("v1/subscriptions")).subscriptions;

/** @returns {Intent} */
function intentOf(name, taken, editing, keepsBoth) {
  const [existing, edited] = [name, editing].map((wanted) => taken.find((each) => each.name === wanted));
  if (existing?.origin === "configuration") {
    return { verb: "Save", former: edited, refusal: `${name} is in the configuration, and is changed only there. Choose another name.` };
  }
  if (existing && edited && existing !== edited) {
    return { verb: "Rename", former: edited, refusal: `Another subscription is called ${name}. Choose another name.` };
  }
  if (existing) {
    const warning = `This replaces ${name}. Its sinks and wording are kept, as shown below. With another query, it starts afresh.`;
    return { verb: "Replace", former: existing, warning };
  }
  if (!edited) return { verb: "Save" };
  if (keepsBoth) return { verb: "Save a copy", former: edited, warning: `${editing} stays as it is, so both will send alerts.` };
  const warning = `This renames ${editing}. Its open alerts are resolved, and those that still hold fire under the new name. Its stored and parked deliveries do not move.`;
  return { verb: "Rename", former: edited, renames: true, warning };
}

class SaveForm {
  #api;
  #question;
  #options;
  #taken;
  #settings;
  #diff;
  #owner;
  /** @type {Intent} */
  #intent;
  #name;
  #keepsBoth;
  #warning = h("div");
  #save = h("button.primary", { type: "submit" });

  constructor({ api, capabilities }, question, explanation, options) {
    const { editing, taken, closed, onCancel } = options;
    [this.#api, this.#question, this.#options, this.#taken] = [api, question, options, taken];
    this.#settings = new SaveSettings(capabilities.sinks, explanation);
    this.#owner = capabilities.principal;
    this.#diff = new SaveDiff(api.until(closed), (isWaiting) => this.#save.setAttribute("aria-disabled", isWaiting));
    this.#name = h("input", { required: true, maxlength: 128, value: editing, autocomplete: "off", oninput: () => this.#showIntent() });
    this.#name.pattern = "(?!\\s*\\.{0,2}\\s*$).*"; // a URL cannot end in a name that is only dots
    this.#keepsBoth = checkbox(`Keep ${editing} as well`, { onchange: () => this.#showIntent() });
    const trouble = h("div");
    this.element = h(
      "form.stack",
      { onsubmit: reporting(trouble, () => this.#submit()), oninput: () => this.#showDiff() },
      field("Name", this.#name, "It runs with nobody connected, and outlasts restarts."),
      this.#warning,
      editing && this.#keepsBoth,
      this.#settings.element,
      this.#diff.element,
      h("div.actions.stack", trouble, this.#diff.headline, h("div.row.end", button("Cancel", onCancel), this.#save)),
    );
    this.#showIntent();
  }

  get #chosenName() {
    return this.#name.value.trim();
  }

  #showIntent() {
    this.#intent = intentOf(this.#chosenName, this.#taken, this.#options.editing, this.#keepsBoth.control.checked);
    const { verb, former, warning, refusal } = this.#intent;
    const hasNewName = former?.name !== this.#chosenName;
    this.#save.textContent = verb;
    this.#name.setCustomValidity(refusal ?? "");
    this.#keepsBoth.hidden = !former || !hasNewName || Boolean(refusal);
    redraw(this.#warning, refusal ? notice("danger", refusal) : warning && notice("warning", warning));
    this.#settings.startFrom(former, hasNewName);
    this.#showDiff();
  }

  get #body() {
    return { ...this.#question, ...this.#settings.values };
  }

  #showDiff() {
    const { former, renames } = this.#intent;
    this.#diff.follow(this.#name.validity.valid ? { name: this.#chosenName, renames: renames && former.name, body: this.#body } : null);
  }

  async #submit() {
    if (this.#save.ariaDisabled === "true") throw new Error("nothing was saved yet. See what it would do, and then save");
    const [name, shown] = [this.#chosenName, this.#intent.verb];
    this.#taken = await listSubscriptions(this.#api);
    this.#showIntent();
    const { verb, former, renames, refusal } = this.#intent;
    if (refusal || verb !== shown || name !== this.#chosenName) throw new Error("the subscriptions changed meanwhile, so nothing was saved. Check the form, and save again");
    if (renames) await rename(this.#api, former, name, this.#body);
    else await this.#api.request("PUT", subscriptionPath(name), this.#body);
    this.#options.onSaved();
    goTo("subscription", { name, owner: this.#owner });
  }
}

/** The new subscription gets its sinks only once it has the pauses. The old one goes last, so that a failure never leaves neither. */
async function rename(api, former, name, body) {
  const [from, to] = [former.name, name].map(subscriptionPath);
  const { pauses } = await api.get(`${from}/pauses`);
  await api.request("PUT", to, pauses.length ? { ...body, sinks: [] } : body);
  try {
    for (const { startsAt, until, labels, comment } of pauses) await api.post(`${to}/pauses`, { from: startsAt, until, labels, comment });
    if (pauses.length) await api.request("PUT", to, body);
    await api.request("DELETE", from);
  } catch (error) {
    if (error.name === "AbortError") throw error;
    throw new Error(`the rename stopped halfway, so both ${former.name} and ${name} may exist. Delete ${name} and try again. The cause: ${error.message}`);
  }
}
