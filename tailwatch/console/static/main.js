// Start the console: find the viewer's token, then show the page that the address names.

import { Api, fetchSite } from "./api/http.js";
import { insightsPage } from "./pages/insights.js";
import { queryPage } from "./pages/query.js";
import { resourcePage } from "./pages/resource.js";
import { resourcesPage } from "./pages/resources.js";
import { subscriptionPage } from "./pages/subscription.js";
import { subscriptionsPage } from "./pages/subscriptions.js";
import { currentPlace } from "./shell/address.js";
import { Header } from "./shell/header.js";
import { signInPage } from "./shell/sign_in.js";
import { forgetAll, recall, remember } from "./shell/tab_storage.js";
import { h } from "./widgets/dom.js";
import { failure, loading } from "./widgets/states.js";

/**
 * Every page gets this context.
 * @typedef {object} Context
 * @property {Api} api It uses the viewer's token. Its requests end when the page is left.
 * @property {URLSearchParams} params
 * @property {object} capabilities From /v1/capabilities.
 * @property {object} language From /v1/language.
 * @property {{recipes: object[], demo: ?object}} site
 */

const PAGES = new Map([
  ["query", queryPage],
  ["subscriptions", subscriptionsPage],
  ["subscription", subscriptionPage],
  ["resources", resourcesPage],
  ["resource", resourcePage],
  ["insights", insightsPage],
]);

const main = h("main", { tabindex: -1 });
const header = new Header({ onSwitch: switchTo, onSignOut: signOut, onSkip: () => main.focus() });
let site = null;
let visit = new AbortController();

function leavePage() {
  visit.abort();
  visit = new AbortController();
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  return visit.signal;
}

async function show() {
  const signal = leavePage();
  try {
    if (!main.firstChild) main.append(loading());
    site ??= await fetchSite();
    const token = site.demo ? demoPrincipal().token : recall("token");
    if (!token) return askForToken();
    const api = new Api(token, signal, askForToken);
    const [capabilities, language] = await Promise.all([api.get("v1/capabilities"), api.get("v1/language")]);
    const { page, params } = currentPlace();
    const name = PAGES.has(page) ? page : "query";
    header.show({ page: name, principal: capabilities.principal, demo: site.demo });
    main.replaceChildren(PAGES.get(name)({ api, params, capabilities, language, site }));
    document.title = `${main.querySelector("h1").textContent} · Tailwatch`;
  } catch (error) {
    if (!signal.aborted) main.replaceChildren(h("div.page", failure(error, show)));
  }
}

function demoPrincipal() {
  const { principals } = site.demo;
  return principals.find(({ name }) => name === recall("principal")) ?? principals[0];
}

function switchTo(principal) {
  remember("principal", principal);
  show();
}

/** @param {Error} [refusal] Why the last token was refused. */
function askForToken(refusal) {
  const signal = leavePage();
  remember("token", null);
  header.show({});
  document.title = "Sign in · Tailwatch";
  const onToken = (token) => {
    remember("token", token);
    show().then(() => main.focus({ preventScroll: true }));
  };
  main.replaceChildren(signInPage({ refusal, signal, onToken }));
  main.querySelector("input").focus();
}

function signOut() {
  forgetAll();
  location.reload();
}

document.body.replaceChildren(header.element, main);
addEventListener("hashchange", async () => {
  const left = currentPlace().page !== header.page;
  await show();
  if (left) scrollTo(0, 0);
  if (!main.contains(document.activeElement)) main.focus({ preventScroll: true });
});
show();
