// Whose subscriptions the viewer can reach: its own, its teams', and for an operator everyone's.

import { addressOf } from "../shell/address.js";
import { notice } from "../widgets/states.js";

/** @returns {?import("../api/http.js").Api} The API for this owner's subscriptions, or null if the viewer may not open them. */
export function apiFor({ viewer, ownApi }, owner) {
  if (owner === viewer.principal) return ownApi;
  if (viewer.teams.includes(owner)) return ownApi.actingFor(owner);
  return viewer.operator && owner ? ownApi.lookingAt(owner) : null;
}

export const notYours = ({ viewer }, owner) =>
  notice("warning", `This is a subscription of ${owner}. Only its owner, the members of that team and operators can open it. You are signed in as ${viewer.principal}.`);

export const subscriptionAddress = (name, owner) => addressOf("subscription", { name, owner });

/** @param {any} key A view's key: a resource's id, or a group's values. */
export function whyAddress(name, owner, key) {
  const subject = typeof key === "string" ? { id: key } : Array.isArray(key) && { group: JSON.stringify(key) };
  return addressOf("why", { name, owner, ...subject });
}

/** @returns {Promise<{name: string, principal: string}[]>} By owner, and then by name. */
export async function reachableSubscriptions(context) {
  const { viewer, ownApi } = context;
  const asked = viewer.operator ? [ownApi.get("v1/admin/subscriptions")] : [viewer.principal, ...viewer.teams].map((owner) => apiFor(context, owner).get("v1/subscriptions"));
  const all = (await Promise.all(asked)).flatMap(({ subscriptions }) => subscriptions);
  return all.filter(({ principal }) => principal).sort((a, b) => a.principal.localeCompare(b.principal) || a.name.localeCompare(b.name));
}
