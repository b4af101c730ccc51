// Suggest what could be typed at the caret.

import { tokensOf } from "./tokens.js";

const MOST = 60;

/**
 * @typedef {{text: string, detail: string}} Suggestion
 * @param {import("./samples.js").Samples} samples
 * @returns {{start: number, end: number, typed: string, isExpected: boolean, suggestions: Suggestion[]}}
 *   A suggestion replaces the text from `start` to `end`. `isExpected` is true if only a few things can come there.
 */
export function complete(text, caret, language, samples) {
  const tokens = tokensOf(text, language).filter(({ kind }) => kind !== "space");
  const touched = tokens.find(({ start, end }) => start < caret && caret <= end);
  const current = ["pipe", "operator"].includes(touched?.kind) ? undefined : touched;
  const { start, end } = current ?? { start: caret, end: caret };
  const before = tokens.filter((token) => token.end <= start && token.kind !== "comment");
  const typed = text.slice(start, caret);
  const expected = expectedAfter(before, language, samples);
  let candidates = [];
  if (isNaming(before)) candidates = [];
  else if (current?.kind === "string") candidates = expected.filter(({ detail }) => detail === "value");
  else if (!current || ["name", "keyword", "function"].includes(current.kind)) {
    const isValue = expected[0]?.detail === "value";
    candidates = expected.length && !(isValue && typed) ? expected : anywhere(before, language, samples);
  }
  // A string that is still open runs to the end of its line, which must not be replaced.
  const isOpen = current?.kind === "string" && !/^"[^\s]*"$/.test(current.text);
  return { start, end: isOpen ? caret : end, typed, isExpected: expected.length > 0, suggestions: matching(candidates, typed) };
}

const all = (words, detail, after = "") => words.map((word) => ({ text: word + after, detail }));

/** Whether the token at this index names a lookup. */
const namesLookup = (tokens, at) => tokens[at - 1]?.text === "lookup" && tokens[at - 2]?.kind === "pipe";

/** Whether the token at this index names the element of an `any` or `all`. */
const namesElement = (tokens, at) => tokens[at - 1]?.text === "(" && ["any", "all"].includes(tokens[at - 2]?.text);

/** Whether a new name comes next, which only the writer can choose. */
const isNaming = (before) => before.at(-1)?.text === "as" || namesLookup(before, before.length) || namesElement(before, before.length);

const lookupsIn = (before) => before.filter((_, at) => namesLookup(before, at)).map(({ text }) => text);

function expectedAfter(before, language, samples) {
  const last = before.at(-1);
  if (!last) return all(Object.keys(language.sources).map((name) => `from ${name}`), "source");
  if (before.length === 1 && last.text === "from") return all(Object.keys(language.sources), "source");
  if (last.kind === "pipe") return all(language.stages, "stage", " ");
  if (namesLookup(before, before.length - 1)) return all(["where"], "keyword", " ");
  if (namesElement(before, before.length - 1)) return all(["in"], "keyword", " ");
  const compared = last.text === "=" && before.slice(-3).findLast(({ kind }) => kind === "name");
  if (!compared) return [];
  const lookup = lookupsIn(before).find((name) => compared.text.startsWith(`${name}.`));
  const path = lookup ? `resource${compared.text.slice(lookup.length)}` : compared.text;
  return all(samples.valuesOf(path).map((value) => JSON.stringify(value)), "value");
}

/** Returns the fields of a source, with those that the sample has below its open paths. */
function fieldsOf(source, language, samples) {
  const known = Object.hasOwn(language.sources, source) ? language.sources[source] : [];
  const fields = known.map(({ path, type }) => ({ text: path, detail: type }));
  for (const { path } of known.filter(({ open }) => open)) {
    const [root, part] = path.split(".");
    for (const [below, { type }] of samples.paths) {
      if (below.startsWith(`${part}.`)) fields.push({ text: `${root}.${below}`, detail: type });
    }
  }
  return fields;
}

function anywhere(before, language, samples) {
  const fields = fieldsOf(before[1]?.text, language, samples);
  const ofResource = fieldsOf("resources", language, samples);
  for (const name of lookupsIn(before)) {
    fields.push(...ofResource.map(({ text, detail }) => ({ text: name + text.slice("resource".length), detail })));
  }
  const named = (test) => before.filter((token, at) => token.kind === "name" && test(at)).map(({ text }) => text);
  const steps = named((at) => before[at + 1]?.text === ":");
  const stage = before[before.findLastIndex(({ kind }) => kind === "pipe") + 1]?.text;
  const hasWindow = before.some(({ kind, text }) => kind === "keyword" && text === "window");
  return [
    ...(stage === "summarize" ? all(language.aggregates, "aggregate", "(") : []),
    ...all(named((at) => before[at - 1]?.text === "as"), "column"),
    ...all(named((at) => namesElement(before, at)), "element"),
    ...(hasWindow ? all(["window.start", "window.end"], "timestamp") : []),
    ...fields,
    ...steps.flatMap((step) => fields.map(({ text, detail }) => ({ text: `${step}.${text}`, detail }))),
    ...all(language.functions, "function", "("),
    ...all(language.keywords, "keyword"),
  ];
}

/** Ranks an exact match first, then candidates that begin with the typed text, then those with a part that does. */
function matching(candidates, typed) {
  const wanted = typed.toLowerCase();
  const rank = ({ text }) => {
    const lower = text.toLowerCase();
    return [text === typed, lower.startsWith(wanted), wanted.length > 2 && lower.includes(wanted)].indexOf(true);
  };
  const distinct = [...new Map(candidates.map((each) => [each.text, each])).values()];
  return distinct.filter((each) => rank(each) >= 0).sort((a, b) => rank(a) - rank(b)).slice(0, MOST);
}
