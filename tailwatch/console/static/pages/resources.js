// Find a resource by its id or name.

import { debounced } from "../api/waiting.js";
import { RESOURCE_COLUMNS } from "../results/columns.js";
import { resourceLink } from "../results/values.js";
import { noteAddress } from "../shell/address.js";
import { h } from "../widgets/dom.js";
import { pageHeading, table } from "../widgets/layout.js";
import { awaited, empty } from "../widgets/states.js";

const LISTED = 50;
const SEARCH_AFTER = 250;
const SEARCHED = ["id", "data.name", "reporter.local_resource_id", "type", "workspace_id"];
const SEARCH = `from resources | where ${SEARCHED.map((path) => `contains(lower(resource.${path}), $text)`).join(" or ")}`;
const COLUMNS = [...RESOURCE_COLUMNS, { title: "Id", cell: ({ resource }) => h("code.muted", resource.id) }];

export function resourcesPage({ api, params }) {
  const results = h("div.card");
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
    const body = { query: SEARCH, parameters: { text: { string: text.toLowerCase() } }, page: { size: LISTED } };
    results.replaceChildren(awaited(async () => found(await asking.post("v1/query", body), text)));
  }

  search();
  return h("div.page.stack", pageHeading("Resources", "The resources that exist now. Open one for its history."), input, results);
}

function found({ rows, nextCursor }, text) {
  if (rows.length) return [table("Resources", COLUMNS, rows), nextCursor && h("p.footnote", `These are the first ${LISTED}. Type more to narrow them.`)];
  if (!text) return empty("No resources yet", "A resource is known from its first event, if you may see its workspace.");
  return empty("No resource matches", "A deleted one is found only by its whole id.", resourceLink(text, "Look for a history under this id"));
}
