// One resource: what it is now, and what each of its events changed.

import { changesOf, whatChanged } from "../results/changes.js";
import { detailsButton } from "../results/details.js";
import { resumePanel } from "../results/resume.js";
import { nameOf, whatHappened } from "../results/values.js";
import { addressOf } from "../shell/address.js";
import { button, checkbox } from "../widgets/controls.js";
import { h, redraw } from "../widgets/dom.js";
import { count, timeElement } from "../widgets/format.js";
import { card, facts, jsonBlock, pageHeading } from "../widgets/layout.js";
import { awaited, empty, reporting } from "../widgets/states.js";
import { openInEditor } from "./query.js";

const PAGE = 100;

export function resourcePage({ api, params }) {
  const id = params.get("id") ?? "";
  const fetchPage = (cursor) => api.post("v1/resources/history", { id, page: { size: PAGE, cursor } });
  const watch = () => openInEditor({ query: "from events\n| where resource.id = $id", parameters: { id }, replay: "1h", ran: "live" });
  const heading = pageHeading(id, null, button("Watch it live", watch, { icon: "play" }));
  const content = awaited(async () => {
    const first = await fetchPage(null);
    const latest = first.resource ?? first.events[0]?.resource;
    if (!latest) return h("div.card", empty("Nothing is known of this resource", "It has no event in the log that you may see."));
    heading.querySelector("h1").textContent = nameOf(latest);
    const sessionId = first.events[0]?.sessionId;
    const resume = sessionId && card("What can be resumed", h("div.padded", resumePanel(api, sessionId)));
    return h("div.two-columns", h("div.stack", resume, history(api, first, fetchPage)), summary(latest, Boolean(first.resource)));
  });
  return h("div.page.stack", h("a.back", { href: addressOf("resources") }, "← Resources"), heading, content);
}

function summary({ id, type, workspace_id, reporter, labels, data }, exists) {
  const details = facts([["Id", h("code", id)], ["Type", type], ["Workspace", workspace_id], ["Reporter", reporter?.instance_id ?? reporter?.type]]);
  const parts = Object.entries({ Labels: labels, Data: data }).map(([title, value]) => value && [h("h3", title), jsonBlock(value)]);
  return card(exists ? "Now" : "As last seen", h("div.padded.stack", details, parts));
}

/** An event of a resource, or an insight's evidence. */
export function eventItem(api, row, ...more) {
  const isIdle = row.previous && row.event.operation === "updated" && !row.sessionId && !changesOf(row).length;
  return h(
    isIdle ? "li.idle" : "li",
    h("div.row", timeElement(row.event.time), whatHappened(row), more, h("span.last", detailsButton(api, null, { row }))),
    whatChanged(row),
  );
}

function history(api, first, fetchPage) {
  const [list, footer, trouble] = [h("ol.events.hide-idle"), h("div.footnote"), h("div")];
  const idle = checkbox(h("span"), { onchange: ({ target }) => list.classList.toggle("hide-idle", !target.checked) });
  function add({ events, nextCursor }) {
    list.append(...events.map((row) => eventItem(api, row)));
    const quiet = list.querySelectorAll(".idle").length;
    idle.hidden = !quiet;
    idle.lastChild.textContent = `Show ${count(quiet, "report")} that changed nothing`;
    const older = reporting(trouble, async () => add(await fetchPage(nextCursor)));
    redraw(footer, nextCursor ? button("Show older events", older) : "The log has no older event of it.");
  }
  add(first);
  return card("History", [list, trouble, footer], idle);
}
