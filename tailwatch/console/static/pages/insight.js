// One insight: its statement, provenance, evidence and revisions, and the reviewer's decision.

import { queryBlock } from "../editor/highlight.js";
import { linkTo, wordBadge } from "../results/values.js";
import { addressOf } from "../shell/address.js";
import { button, field } from "../widgets/controls.js";
import { h, newId, redraw } from "../widgets/dom.js";
import { timeElement } from "../widgets/format.js";
import { card, facts } from "../widgets/layout.js";
import { awaited, notice, reporting } from "../widgets/states.js";
import { eventItem } from "./resource.js";

const FINALITY = "Either decision is final, and cannot be undone. A confirmed insight becomes context for agents, until it is superseded or forgotten.";

/** @param {(revision: object) => void} onRevised */
export function insightReview({ api, viewer, language }, id, onRevised) {
  const path = `v1/insights/${encodeURIComponent(id)}`;
  const [content, trouble] = [h("div.stack"), h("div")];

  async function load() {
    const [{ revisions }, { evidence }] = await Promise.all([api.get(path), api.get(`${path}/evidence`)]);
    const latest = revisions.at(-1);
    onRevised(latest);
    const exhibit = ({ eventId, event }) =>
      event ? eventItem(api, event, linkTo(event.resource)) : h("li.muted", `Retention has removed event ${eventId}.`);
    redraw(
      content,
      h("section.card.padded.stack", { "aria-label": "Statement" }, statement(latest), trouble, decision(latest)),
      card("Evidence", h("ol.events", evidence.map(exhibit))),
      card("Provenance", provenance(revisions[0], language)),
      card("Revisions", h("ol.events", revisions.map(revisionItem))),
    );
    return content;
  }

  function decision({ status, namespace, revision, createdAt }) {
    if (status === "resolved") return notice("info", ["Its alert resolved at ", timeElement(createdAt), ", so it is no longer context for agents, and needs no review."]);
    if (status !== "proposed") return null;
    if (!viewer.reviews.some((each) => each === "*" || each === namespace)) {
      return h("p.muted", `You may read the insights of ${namespace}, but not review them.`);
    }
    const reason = h("input", { autocomplete: "off", placeholder: "Optional" });
    const decide = (to) =>
      reporting(trouble, () => api.post(`${path}/transitions`, { status: to, expectedRevision: revision, reason: reason.value || null }).then(load, refused));
    const confirm = button("Confirm", decide("confirmed"), { kind: "primary", icon: "check" });
    const reject = button("Reject", decide("rejected"), { kind: "danger", icon: "cross" });
    const finality = h("p.hint", { id: newId() }, FINALITY);
    for (const each of [confirm, reject]) each.setAttribute("aria-describedby", finality.id);
    return [h("div.decision", field("Reason", reason), confirm, reject), finality];
  }

  /** Handles a refused review. Another reviewer may have changed the insight first. */
  async function refused(error) {
    if (error.code === "invalid_transition") await load();
    throw error;
  }

  return awaited(load);
}

function statement({ statement: text, status, namespace, kind, subject, confidence }) {
  const about = [namespace, kind, subject && `${subject.type} ${subject.id}`, `confidence ${Math.round(confidence * 100)}%`];
  return [h("h2.statement", text ?? "This insight has been forgotten."), h("div.row.muted", wordBadge(status), about.filter(Boolean).join(" · "))];
}

function provenance({ actor, producer, sourceQuery, dependsOn, supersedes }, language) {
  const link = (id) => h("div", h("a", { href: addressOf("insights", { status: "all", id }) }, id));
  const hash = (value) => value && h("code", value);
  const details = facts([
    ["Proposed by", `${actor.id} (${actor.type})`],
    ["Skill", `${producer.skill.name} ${producer.skill.version}`],
    ["Model", producer.model ? `${producer.model.provider} ${producer.model.model}` : "None; it is deterministic"],
    ["Prompt hash", hash(producer.promptHash)],
    ["Redaction policy", hash(producer.redactionPolicyHash)],
    ["Query hash", hash(sourceQuery.queryHash)],
    ["Depends on", dependsOn.length > 0 && dependsOn.map(link)],
    ["Corrects", supersedes && link(supersedes)],
  ]);
  return h("div.padded.stack", details, sourceQuery.sessionql && queryBlock(sourceQuery.sessionql, language));
}

function revisionItem({ createdAt, status, actor, reason }) {
  return h("li", h("div.row", timeElement(createdAt), wordBadge(status), `by ${actor.id}`), reason && h("p", reason));
}
