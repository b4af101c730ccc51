// One resource: what it is now, and what each of its events changed.

import { openInEditor } from "../editor/drafts.js";
import { changesOf, whatChanged } from "../results/changes.js";
import { detailsButton } from "../results/details.js";
import { resumePanel } from "../results/resume.js";
import { nameOf, whatHappened } from "../results/values.js";
import { addressOf } from "../shell/address.js";
import { button, checkbox } from "../widgets/controls.js";
import { h, redraw } from "../widgets/dom.js";
import { count, moment, timeElement } from "../widgets/format.js";
import { card, facts, jsonBlock, pageHeading } from "../widgets/layout.js";
import { awaited, empty, reporting } from "../widgets/states.js";

const FIRST_PAGE = 100;
const LATER_PAGE = 1000;
/** The history reads on by itself until it has found this many changes, or has read this many pages. */
const [ENOUGH_CHANGES, MOST_PAGES] = [10, 10];

export function resourcePage({ api, params, capabilities }) {
  const id = params.get("id") ?? "";
  const sizeOf = (cursor) => Math.min(cursor ? LATER_PAGE : FIRST_PAGE, capabilities.limits.pageSize);
  const fetchPage = (cursor) => api.post("v1/resources/history", { id, page: { size: sizeOf(cursor), cursor } });
  const watch = () => openInEditor({ query: "from events\n| where resource.id = $id", parameters: { id }, replay: "1h", mode: "live" });
  const heading = pageHeading(id, null, h("a.button", { href: addressOf("why", { id }) }, "Why did a rule fire, or not?"), button("Watch it live", watch, { icon: "play" }));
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

const isIdle = (row) => Boolean(row.previous) && row.event.operation === "updated" && !row.sessionId && !changesOf(row).length;

/** An event of a resource, or an insight's evidence. */
export function eventItem(api, row, ...more) {
  return h(
    "li",
    h("div.row", timeElement(row.event.time), whatHappened(row), more, h("span.last", detailsButton(api, null, { row }))),
    whatChanged(row),
  );
}

/** Reports that changed nothing are left out unless they are asked for. There may be thousands before the latest change. */
function history(api, first, fetchPage) {
  const [list, footer, trouble] = [h("ol.events"), h("div.footnote"), h("div")];
  const showsIdle = checkbox(h("span"), { onchange: () => draw() });
  /** @type {{row: object, idle: boolean, element?: HTMLElement}[]} */
  const items = [];
  let [cursor, isReading] = [null, false];

  /** @returns {number} How many of the page's events changed something. */
  function add({ events, nextCursor }) {
    const added = events.map((row) => ({ row, idle: isIdle(row) }));
    items.push(...added);
    cursor = nextCursor;
    return added.filter(({ idle }) => !idle).length;
  }

  function draw() {
    const quiet = items.filter(({ idle }) => idle).length;
    const shown = items.filter(({ idle }) => showsIdle.control.checked || !idle);
    showsIdle.hidden = !quiet;
    showsIdle.lastChild.textContent = `Show ${count(quiet, "report")} that changed nothing`;
    const allQuiet = quiet > 0 && !shown.length && h("li.muted", `${count(quiet, "report")} since ${moment(items.at(-1).row.event.time)} changed nothing.`);
    redraw(list, shown.map((item) => (item.element ??= eventItem(api, item.row))), allQuiet);
    if (isReading) redraw(footer, "Reading older events…");
    else redraw(footer, cursor ? button("Show older events", reporting(trouble, () => readOn(0))) : "The log has no older event of it.");
  }

  async function readOn(found) {
    isReading = true;
    try {
      for (let pages = 0; cursor && found < ENOUGH_CHANGES && pages < MOST_PAGES; pages++) {
        draw();
        found += add(await fetchPage(cursor));
      }
    } finally {
      isReading = false;
      draw();
    }
  }

  reporting(trouble, () => readOn(add(first)))();
  return card("History", [list, trouble, footer], showsIdle);
}
