// Ask for a token, and try it before it is kept.

import { Api } from "../api/http.js";
import { field } from "../widgets/controls.js";
import { h } from "../widgets/dom.js";
import { failure, notice } from "../widgets/states.js";

const TOKEN = /^[\x21-\x7e]+$/;

export function signInPage({ refusal, signal, onToken }) {
  const input = h("input", { type: "password", required: true, autocomplete: "off", spellcheck: "false" });
  const message = h("div", refusal && notice("warning", "Your token has expired or been withdrawn. Sign in again."));

  async function onsubmit(event) {
    event.preventDefault();
    const token = input.value.trim().replace(/^Bearer\s+/i, "");
    const unknown = notice("danger", "This server does not accept that token.");
    if (!TOKEN.test(token)) return message.replaceChildren(unknown);
    try {
      await new Api(token, signal).get("v1/capabilities");
      onToken(token);
    } catch (error) {
      message.replaceChildren(error.status === 401 ? unknown : failure(error));
    }
  }

  return h(
    "form.card.sign-in.stack",
    { onsubmit },
    h("h1", "Sign in"),
    h("p.muted", "The console shows what your token may see, and nothing else."),
    message,
    field("Token", input, "A token of the policy file, or an OIDC access token. This tab keeps it until it is closed."),
    h("button.primary", { type: "submit" }, "Sign in"),
  );
}
