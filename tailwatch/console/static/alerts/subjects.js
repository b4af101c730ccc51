// Find a resource to explain, for a viewer who has only a name or a group's key.

import { subscriptionPath } from "../api/http.js";
import { parseJson } from "../api/json.js";
import { parameterNames } from "../editor/tokens.js";
import { stageOf } from "../results/origins.js";

const LISTED = 20;
const NAMED = "| project resource.id as id, resource.reporter.local_resource_id as name, resource.workspace_id as workspace";

/** @typedef {{rows: {id: string, name: ?string, workspace: ?string}[], nextCursor: ?string}} Subjects */

/** @returns {Promise<Subjects>} The resources whose name has this text in it. */
export function resourcesNamed(api, text, asOf) {
  const query = `from resources | where contains(lower(resource.reporter.local_resource_id), $text) or contains(lower(resource.data.name), $text) ${NAMED}`;
  return api.post("v1/query", { query, parameters: { text: { string: text.toLowerCase() } }, asOf, page: { size: LISTED } });
}

/**
 * Runs the stages of the rule that come before its grouping, and keeps the resources of one group.
 * A stored query has each stage on a line of its own.
 * @param {string} keyAsJson
 * @returns {Promise<Subjects>}
 */
export async function membersOf(api, language, name, keyAsJson, asOf) {
  const { query, parameters } = await api.get(subscriptionPath(name));
  const { plan } = await api.post("v1/explain", { query, parameters });
  const key = parseJson(keyAsJson);
  const [before] = query.sessionql.split(/^\| (?:group by|summarize) /m);
  const tests = (stageOf(plan, "group")?.keys ?? []).map((each, at) => `| where ${each.path ?? each} ${key[at] === null ? "is null" : `= $group_key_${at}`}`);
  const text = [before, ...tests, NAMED].join("\n");
  const values = { ...parameters, ...Object.fromEntries(key.map((part, at) => [`group_key_${at}`, typeof part === "string" ? { string: part } : part])) };
  const used = Object.fromEntries(parameterNames(text, language).map((each) => [each, values[each]]));
  return api.post("v1/query", { query: text, parameters: used, asOf, page: { size: LISTED } });
}
