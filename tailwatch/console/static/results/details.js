// The whole of one row or event, in a dialog.

import { button, copyButton } from "../widgets/controls.js";
import { openDialog } from "../widgets/dialog.js";
import { h } from "../widgets/dom.js";
import { timeElement } from "../widgets/format.js";
import { facts, jsonBlock } from "../widgets/layout.js";
import { changeList, changesOf } from "./changes.js";
import { columnOf, originsOf } from "./origins.js";
import { resumePanel } from "./resume.js";
import { asText, resourceLink } from "./values.js";

/** @param {{row: object, key?: any, time?: string, deliveryId?: string}} delivery An event is `{row}`, without a plan. */
export function detailsButton(api, plan, delivery) {
  return button("", () => showDetails(api, plan, delivery), { kind: "quiet.square.small", icon: "more", label: "Details", title: "Details" });
}

function showDetails(api, plan, { row, key, time, deliveryId }) {
  const origins = plan ? originsOf(plan) : null;
  const [sessionId, eventId] = ["sessionId", "eventId"].map((name) => row[origins ? columnOf(origins, name) : name]);
  const changes = !origins && row.event ? changesOf(row) : [];
  openDialog(
    "Details",
    facts([
      ["Time", time && timeElement(time)],
      ["Key", key != null && (typeof key === "string" ? resourceLink(key) : asText(key))],
      ["Delivery", deliveryId && h("code", deliveryId)],
    ]),
    typeof sessionId === "string" && [h("h3", "What can be resumed"), resumePanel(api, sessionId, eventId)],
    changes.length > 0 && [h("h3", "What changed"), changeList(changes)],
    h("div.row.apart", h("h3", "As JSON"), copyButton("Copy", () => JSON.stringify(row))),
    jsonBlock(row),
  );
}
