// Start the console: find the viewer's token, then show the page that the address names.

import { firingLink } from "./alerts/firing.js";
import { connection } from "./api/connection.js";
import { Api, fetchSite } from "./api/http.js";
import { alertsPage } from "./pages/alerts.js";
import { insightsPage } from "./pages/insights.js";
import { queryPage } from "./pages/query.js";
import { resourcePage } from "./pages/resource.js";
import { resourcesPage } from "./pages/resources.js";
import { subscriptionPage } from "./pages/subscription.js";
import { subscriptionsPage } from "./pages/subscriptions.js";
import { whyPage } from "./pages/why.js";
import { currentPlace, dropOthersAddress, goTo } from "./shell/address.js";
import { Header } from "./shell/header.js";
import { serverWarning } from "./shell/server_warning.js";
import { signInPage } from "./shell/sign_in.js";
import { handTabTo, recall, remember } from "./shell/tab_storage.js";
import { h } from "./widgets/dom.js";
import { failure, loading } from "./widgets/states.js";

/**
 * Every page gets this context.
 * @typedef {object} Context
 * @property {Api} api It uses the viewer's token, and acts for the chosen team if there is one. Its requests end when the page is left.
 * @property {Api} ownApi The same, but never for a team.
 * @property {URLSearchParams} params
 * @property {object} capabilities From /v1/capabilities: those of the chosen team, or else the viewer's.
 * @property {object} viewer The viewer's own capabilities.
 * @property {object} language From /v1/language.
 * @property {{recipes: object[], demo: ?object}} site
 */

const PAGES = new Map([
  ["alerts", alertsPage],
  ["why", whyPage],
  ["query", queryPage],
  ["subscriptions", subscriptionsPage],
  ["subscription", subscriptionPage],
  ["resources", resourcesPage],
  ["resource", resourcePage],
  ["insights", insightsPage],
]);
const FIRST_PAGE = "alerts";
/** These pages are about one owner's subscription, which their address names. */
const OWNED_PAGES = ["subscription", "why"];
/** The demo's principals are all one person, who keeps the query when switching between them. */
const DEMO_OWNER = "the demo";

const main = h("main", { tabindex: -1 });
const header = new Header({ onSwitch: switchTo, onTeam: actFor, onSignOut: signOut, onSkip: () => main.focus() });
let site = null;
let visit = new AbortController();
/** The header's count of alerts lasts from page to page, for as long as the token is the same. */
let counting = null;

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
    const ownApi = new Api(token, signal, askForToken);
    connection.watch(ownApi);
    countAlertsOf(token);
    const [viewer, language] = await Promise.all([ownApi.get("v1/capabilities"), ownApi.get("v1/language")]);
    handTabTo(site.demo ? DEMO_OWNER : viewer.principal);
    dropOthersAddress();
    const [name, { params }] = [pageName(), currentPlace()];
    const team = teamFor(viewer, OWNED_PAGES.includes(name) && params.get("owner"));
    header.show({ page: name, principal: viewer.principal, demo: site.demo });
    header.showTeams(viewer, team);
    const api = team ? ownApi.actingFor(team) : ownApi;
    const capabilities = team ? await api.get("v1/capabilities") : viewer;
    main.replaceChildren(PAGES.get(name)({ api, ownApi, params, capabilities, viewer, language, site }));
    document.title = `${main.querySelector("h1").textContent} · Tailwatch`;
  } catch (error) {
    if (!signal.aborted) main.replaceChildren(h("div.page", failure(error, show)));
  }
}

/** Without a token, it only stops. */
function countAlertsOf(token) {
  if (token === counting?.token) return;
  counting?.controller.abort();
  counting = token ? { token, controller: new AbortController() } : null;
  header.showTeams(null);
  header.showFiring(token && firingLink(new Api(token, counting.controller.signal, askForToken)));
}

/** Opening a subscription switches to its owner, so that an edit or a resource's history is under the same grants. */
function teamFor({ teams }, owner) {
  const wanted = owner || recall("team");
  remember("team", teams.includes(wanted) ? wanted : null);
  return recall("team");
}

function actFor(team) {
  remember("team", team);
  if (OWNED_PAGES.includes(pageName())) goTo("subscriptions");
  else show();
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
  remember("team", null);
  show();
}

/** @param {Error} [refusal] Why the last token was refused. */
function askForToken(refusal) {
  const signal = leavePage();
  remember("token", null);
  connection.forget();
  countAlertsOf(null);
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
  countAlertsOf(null);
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
