// Find in a plan the field or the aggregate that each column comes from.

/** @typedef {{path?: string, aggregate?: string, isKey?: boolean, source?: string, preferred?: string}} Origin `preferred` is the first field of a `coalesce`. */

export const stageOf = (plan, op) => plan?.stages.find((stage) => stage.op === op);

/** @returns {?Map<string, Origin>} Null if the rows are whole events, resources or insights. */
export function originsOf(plan) {
  let origins = null;
  if (!plan) return new Map();
  const [summarize, project] = [stageOf(plan, "summarize"), stageOf(plan, "project")];
  if (summarize) {
    const bounds = stageOf(plan, "window") ? ["window.start", "window.end"] : [];
    const keys = [...bounds, ...(stageOf(plan, "group")?.keys ?? [])].map((key) => (typeof key === "string" ? { path: key } : key));
    origins = new Map([
      ...keys.map(({ path, as }) => [as ?? path, { path, isKey: true }]),
      ...summarize.values.map((value) => [value.as, { aggregate: value.function }]),
    ]);
  }
  if (!project) return origins;
  const projected = project.fields.map(({ kind, path, name, as, expression }) => {
    const source = { field: path, aggregate: name }[kind];
    const preferred = expression?.function === "coalesce" ? expression.arguments[0].path : undefined;
    return [as ?? source, { ...(origins?.get(source) ?? { path: source }), source, preferred }];
  });
  return new Map(projected);
}

/** Returns the name of the first column that comes from this field, even through a pattern's step. */
export function columnOf(origins, field) {
  return [...(origins ?? [])].find(([, origin]) => isField(origin, field))?.[0];
}

export const isField = (origin, field) => origin?.path === field || Boolean(origin?.path?.endsWith(`.${field}`));
