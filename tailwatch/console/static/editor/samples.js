// Learn the fields below `resource.data` for completion, from a sample of the viewer's own resources.

import { isNested } from "../api/json.js";

const RESOURCES = 100;
const FRESH_FOR = 60_000;
const DEPTH = 4;
const MOST_PATHS = 500;
const MOST_VALUES = 12;
const OPERATIONS = ["created", "updated", "deleted"];

export const pathPart = (name) => (/^[A-Za-z_]\w*$/.test(name) ? name : `\`${name.replaceAll("`", "``")}\``);

export class Samples {
  /** @type {Map<string, {type: string, values: Set<string>}>} The sampled fields, by their path below `resource`. */
  paths = new Map();
  #loadedAt = -Infinity;

  /** Fetches another sample, unless the last one is recent. */
  async load(api) {
    if (this.paths.size && performance.now() - this.#loadedAt < FRESH_FOR) return;
    this.#loadedAt = performance.now();
    const { rows } = await api.post("v1/query", { query: "from resources", page: { size: RESOURCES } });
    for (const { resource } of rows) this.#note(resource, []);
  }

  /** Returns the strings that a field had in the sample, if they are few. */
  valuesOf(path) {
    if (/\bevent\.operation$/.test(path)) return OPERATIONS;
    const values = this.paths.get(/\b(?:resource|previous)\.(.*)/.exec(path)?.[1])?.values ?? [];
    return values.size > MOST_VALUES ? [] : [...values].sort();
  }

  #note(value, path) {
    if (isNested(value) && !Array.isArray(value)) {
      if (path.length === DEPTH) return;
      for (const [name, inner] of Object.entries(value)) this.#note(inner, [...path, pathPart(name)]);
    } else if (value !== null) {
      const key = path.join(".");
      if (!this.paths.has(key) && this.paths.size < MOST_PATHS) {
        this.paths.set(key, { type: Array.isArray(value) ? "list" : typeof value, values: new Set() });
      }
      const values = this.paths.get(key)?.values;
      if (typeof value === "string" && values?.size <= MOST_VALUES) values.add(value);
    }
  }
}
