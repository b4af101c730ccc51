// The answer of a one-off query, as of the present or of an earlier time.

import { button } from "../widgets/controls.js";
import { h, redraw } from "../widgets/dom.js";
import { count, prose, sentence, timeElement } from "../widgets/format.js";
import { table } from "../widgets/layout.js";
import { awaited, notice, reporting } from "../widgets/states.js";
import { columnsFor } from "./columns.js";
import { detailsButton } from "./details.js";

const PAGE = 100;

/** @param {string} [asOf] */
export function onceResults({ api, capabilities }, { plan }, question, asOf) {
  const fetchPage = (cursor) => api.post("v1/query", { ...question, asOf, page: { size: Math.min(PAGE, capabilities.limits.pageSize), cursor } });
  const details = { title: "Details", unseen: true, numeric: true, cell: (row) => detailsButton(api, plan, { row }) };
  return awaited(async () => {
    const [element, trouble, rows, warnings] = [h("div"), h("div.notices"), [], new Set()];
    const first = await fetchPage(null);
    const time = first.asOf ?? new Date().toISOString();
    function add(page) {
      rows.push(...page.rows);
      for (const { message } of page.warnings) warnings.add(message);
      const more = page.nextCursor && button("Show more rows", reporting(trouble, async () => add(await fetchPage(page.nextCursor))));
      redraw(
        element,
        h("div.notices", [...warnings].map((message) => notice("warning", prose(sentence(message))))),
        h("h3.headline.padded", more && "The first ", h("strong", count(rows.length, "row")), " as of ", timeElement(time)),
        rows.length > 0 && table("Rows", [...columnsFor(plan, rows[0]), details], rows),
        trouble,
        more && h("div.footnote", more),
      );
    }
    add(first);
    return element;
  });
}
