// Find a resource by its id or name, also if it has been deleted.

import { debounced } from "../api/waiting.js";
import { RESOURCE_COLUMNS } from "../results/columns.js";
import { resourceLink } from "../results/values.js";
import { noteAddress } from "../shell/address.js";
import { h } from "../widgets/dom.js";
import { timeElement } from "../widgets/format.js";
import { card, pageHeading, table } from "../widgets/layout.js";
import { awaited, empty } from "../widgets/states.js";

const LISTED = 50;
const SEARCH_AFTER = 250;
const SEARCHED = ["id", "data.name", "reporter.local_resource_id", "type", "workspace_id"];
const MATCHES = SEARCHED.map((path) => `contains(lower(resource.${path}), $text)`).join(" or ");
const LIVE = `from resources | where ${MATCHES}`;
const DELETED = `from events | where event.operation = "deleted" | where ${MATCHES} | sort by event.time desc | limit ${LISTED}`;
const ID = { title: "Id", minor: true, cell: ({ resource }) => h("code.muted", resource.id) };
const DELETED_AT = { title: "Deleted", cell: ({ event }) => timeElement(event.time) };

export function resourcesPage({ api, params }) {
  const results = h("div.stack");
  const input = h("input.search", {
    type: "search",
    value: params.get("text"),
    "aria-label": "Find a resource",
    placeholder: "Name, id, type or workspace",
    oninput: debounced(search, SEARCH_AFTER),
  });
  let searching = null;

  function search() {
    if (api.signal.aborted) return;
    const text = input.value.trim();
    noteAddress("resources", text ? { text } : {});
    searching?.abort();
    searching = new AbortController();
    const asking = api.until(searching.signal);
    const ask = (query) => asking.post("v1/query", { query, parameters: { text: { string: text.toLowerCase() } }, page: { size: LISTED } });
    // Deleted resources are found by reading the log, which may take long, so the others are shown first.
    const show = async () => {
      const live = await ask(LIVE);
      const gone = text && awaited(async () => deleted(await ask(DELETED), live, text));
      return h("div.stack", existing(live, text), gone);
    };
    results.replaceChildren(awaited(show));
  }

  search();
  return h("div.page.stack", pageHeading("Resources", "The resources that exist now. A search also finds deleted ones. Open one for its history."), input, results);
}

function existing({ rows, nextCursor }, text) {
  const more = nextCursor && h("p.footnote", `These are the first ${LISTED}. Type more to narrow them.`);
  if (rows.length) return h("div.card", table("Resources", [...RESOURCE_COLUMNS, ID], rows), more);
  return !text && h("div.card", empty("No resources yet", "A resource is known from its first event, if you may see its workspace."));
}

/** Lists each resource once, by its latest deletion, and leaves out those that have come back. */
function deleted({ rows }, live, text) {
  const listed = new Set(live.rows.map(({ resource }) => resource.id));
  const gone = rows.filter(({ resource }) => !listed.has(resource.id) && listed.add(resource.id));
  const more = rows.length === LISTED && h("p.footnote", `These are of the latest ${LISTED} deletions. Type more to narrow them.`);
  if (gone.length) return card("Deleted resources", [table("Deleted resources", [...RESOURCE_COLUMNS, DELETED_AT, ID], gone), more]);
  if (live.rows.length) return null;
  const detail = "A deleted one is found for as long as the log has its deletion.";
  return h("div.card", empty("No resource matches", detail, resourceLink(text, "Look for a history under this id")));
}
