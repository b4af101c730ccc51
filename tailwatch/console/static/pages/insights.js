// The insights that the viewer may read, with one of them open for review.

import { wordBadge } from "../results/values.js";
import { addressOf, noteAddress } from "../shell/address.js";
import { arrowKeys, button, select } from "../widgets/controls.js";
import { h, redraw } from "../widgets/dom.js";
import { clipped, timeElement } from "../widgets/format.js";
import { pageHeading } from "../widgets/layout.js";
import { awaited, empty, reporting } from "../widgets/states.js";
import { insightReview } from "./insight.js";

const PAGE = 50;
const STATUSES = { proposed: "To review", confirmed: "Confirmed", rejected: "Rejected", resolved: "Resolved", superseded: "Superseded", all: "All" };

export function insightsPage(context) {
  const { api, params } = context;
  const [listed, opened] = [h("div.card"), h("div.opened")];
  const status = select(Object.entries(STATUSES), params.get("status") ?? "proposed", { "aria-label": "Status", onchange: () => load(null) });
  /** @type {Map<string, HTMLElement>} */
  const links = new Map();

  function open(id) {
    noteAddress("insights", { status: status.value, ...(id && { id }) });
    for (const [each, link] of links) link.setAttribute("aria-current", each === id);
    const onRevised = (revision) => links.get(id)?.replaceChildren(...outline(revision));
    redraw(opened, id && insightReview(context, id, onRevised));
  }

  function linkTo(insight) {
    const id = insight.insightId;
    const onclick = (event) => {
      if (event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      open(id);
      opened.scrollIntoView({ block: "nearest" });
    };
    links.set(id, h("a", { href: addressOf("insights", { status: status.value, id }), tabindex: -1, onclick }, outline(insight)));
    return h("li", links.get(id));
  }

  function load(id) {
    const wanted = status.value;
    const fetchPage = (cursor) => api.get("v1/context", { status: wanted, limit: PAGE, cursor });
    const list = async () => {
      const first = await fetchPage(null);
      if (wanted !== status.value) return null;
      links.clear();
      const [items, footer, trouble] = [h("ul.insights", { "aria-label": "Insights" }), h("div.footnote"), h("div")];
      const add = ({ insights, nextCursor }) => {
        items.append(...insights.map(linkTo));
        redraw(footer, nextCursor && button("Show older insights", reporting(trouble, async () => add(await fetchPage(nextCursor)))));
      };
      add(first);
      arrowKeys(items, "a");
      open(id ?? first.insights[0]?.insightId);
      if (first.insights.length) return [items, trouble, footer];
      return empty(wanted === "proposed" ? "Nothing to review" : "No such insights", "People, agents and subscriptions propose them. You see those of your namespaces whose evidence you may see.");
    };
    listed.replaceChildren(awaited(list));
  }

  load(params.get("id"));
  const heading = pageHeading("Insights", "Conclusions drawn from events. Only confirmed ones become context for agents.", status, button("Refresh", () => load(null)));
  return h("div.page.stack", heading, h("div.list-and-detail", listed, opened));
}

function outline({ statement, status, kind, createdAt }) {
  return [h("span", clipped(statement ?? "(forgotten)", 140)), h("span.row.muted", wordBadge(status), kind, h("span.last", timeElement(createdAt)))];
}
