// Start the console: find the viewer's token, then show the page that the address names.

import { connection } from "./api/connection.js";
import { Api, fetchSite } from "./api/http.js";
import { insightsPage } from "./pages/insights.js";
import { queryPage } from "./pages/query.js";
import { resourcePage } from "./pages/resource.js";
import { resourcesPage } from "./pages/resources.js";
import { subscriptionPage } from "./pages/subscription.js";
import { subscriptionsPage } from "./pages/subscriptions.js";
import { currentPlace, dropOthersAddress } from "./shell/address.js";
import { Header } from "./shell/header.js";
import { serverWarning } from "./shell/server_warning.js";
import { signInPage } from "./shell/sign_in.js";
import { handTabTo, recall, remember } from "./shell/tab_storage.js";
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
const FIRST_PAGE = "query";
/** The demo's principals are all one person, who keeps the query when switching between them. */
const DEMO_OWNER = "the demo";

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
  // The old page goes at once. It is no longer kept up to date, and it may be another principal's.
  main.replaceChildren(loading());
  try {
    site ??= await fetchSite();
    if (signal.aborted) return;
    const token = site.demo ? demoPrincipal().token : recall("token");
    if (!token) return askForToken();
    if (site.demo) header.show({ page: pageName(), principal: demoPrincipal().name, demo: site.demo });
    const api = new Api(token, signal, askForToken);
    connection.watch(api);
    const [capabilities, language] = await Promise.all([api.get("v1/capabilities"), api.get("v1/language")]);
    handTabTo(site.demo ? DEMO_OWNER : capabilities.principal);
    dropOthersAddress();
    const [name, { params }] = [pageName(), currentPlace()];
    header.show({ page: name, principal: capabilities.principal, demo: site.demo });
    main.replaceChildren(PAGES.get(name)({ api, params, capabilities, language, site }));
    document.title = `${main.querySelector("h1").textContent} · Tailwatch`;
  } catch (error) {
    if (!signal.aborted) main.replaceChildren(h("div.page", failure(error, show)));
  }
}

function pageName() {
  const { page } = currentPlace();
  return PAGES.has(page) ? page : FIRST_PAGE;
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
  connection.forget();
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
  leavePage();
  remember("token", null);
  handTabTo(null);
  dropOthersAddress();
  location.reload();
}

document.body.replaceChildren(header.element, serverWarning(), main);
addEventListener("hashchange", async () => {
  await show();
  if (!main.contains(document.activeElement)) main.focus({ preventScroll: true });
});
show();
