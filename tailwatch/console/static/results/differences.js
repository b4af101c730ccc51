// Compare two values of a resource. Elements of lists are matched by what they are, and not by their position.

import { isNested } from "../api/json.js";
import { pathPart } from "../editor/samples.js";

const IDENTIFYING = [/^(id|name|key)$/i, /(id|name|key)$/i];

/**
 * @typedef {object} Change
 * @property {string} path
 * @property {any} [before]
 * @property {any} [after]
 * @property {"added" | "removed" | "reordered"} [inList] What happened in the list at `path`.
 */

/** @returns {Change[]} */
export function differences(before, after, path = "") {
  if (Array.isArray(before) && Array.isArray(after)) return listDifferences(before, after, path);
  if (!isRecord(before) || !isRecord(after)) return canonical(before) === canonical(after) ? [] : [{ path, before, after }];
  const names = new Set([...Object.keys(before), ...Object.keys(after)]);
  return [...names].flatMap((name) => differences(own(before, name), own(after, name), `${path}${path && "."}${pathPart(name)}`));
}

const isRecord = (value) => isNested(value) && !Array.isArray(value);

const own = (holder, name) => (Object.hasOwn(holder, name) ? holder[name] : null);

/** JSON that is the same whatever the order of an object's fields. */
function canonical(value) {
  const sorted = (_, inner) => (isRecord(inner) ? Object.fromEntries(Object.entries(inner).sort(([a], [b]) => (a < b ? -1 : 1))) : inner);
  return JSON.stringify(value ?? null, sorted);
}

function listDifferences(before, after, path) {
  const field = identifyingField(before, after);
  const identityOf = field ? (element) => canonical(element[field]) : canonical;
  const unmatched = Map.groupBy(before, identityOf);
  const changes = after.flatMap((element) => {
    const partners = unmatched.get(identityOf(element));
    if (!partners?.length) return [{ path, inList: "added", after: element }];
    const partner = partners.shift();
    return field ? differences(partner, element, `${path}[${pathPart(field)}=${identityOf(element)}]`) : [];
  });
  const all = [...[...unmatched.values()].flat().map((element) => ({ path, inList: "removed", before: element })), ...changes];
  const hasMoved = !all.length && before.some((element, at) => identityOf(element) !== identityOf(after[at]));
  return hasMoved ? [{ path, inList: "reordered" }] : all;
}

/** Finds a field such as `name` that every element has, and that tells the elements of each list apart. */
function identifyingField(before, after) {
  const elements = [...before, ...after];
  if (!elements.length || !elements.every(isRecord)) return undefined;
  const tellsApart = (name, list) => new Set(list.map((element) => canonical(element[name]))).size === list.length;
  const identifies = (name) => elements.every((element) => own(element, name) != null) && tellsApart(name, before) && tellsApart(name, after);
  return IDENTIFYING.flatMap((pattern) => Object.keys(elements[0]).filter((name) => pattern.test(name))).find(identifies);
}
