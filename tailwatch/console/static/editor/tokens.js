// Cut a query into tokens, for colour and completion only. The server decides what is legal.

const NAME = "(?:[A-Za-z_]\\w*|`(?:[^`]|``)*`)";
const TOKEN = new RegExp(
  [
    "(?<comment>#.*)",
    '(?<string>"(?:[^"\\\\\\n]|\\\\.)*"?)',
    "(?<parameter>\\$\\w*)",
    "(?<literal>\\d{4}-\\d\\d-\\d\\d[\\w:.+-]*|\\d[\\w.]*)",
    `(?<name>${NAME}(?:\\.${NAME}?|\\[\\d+\\])*)`,
    "(?<space>\\s+)",
    "(?<pipe>\\|)",
    "(?<operator>[^])",
  ].join("|"),
  "gu",
);

/** @returns {{kind: string, text: string, start: number, end: number}[]} Tokens that cover the whole text. */
export function tokensOf(text, language) {
  return [...text.matchAll(TOKEN)].map(({ 0: written, index, groups }) => {
    const end = index + written.length;
    let kind = Object.keys(groups).find((name) => groups[name] !== undefined);
    if (kind === "name" && language.keywords.includes(written)) kind = "keyword";
    else if (kind === "name" && text[end] === "(" && isCallable(written, language)) kind = "function";
    return { kind, text: written, start: index, end };
  });
}

const isCallable = (name, { functions, aggregates }) => functions.includes(name) || aggregates.includes(name);

export function parameterNames(text, language) {
  const tokens = tokensOf(text, language).filter((token) => token.kind === "parameter" && token.text !== "$");
  return [...new Set(tokens.map((token) => token.text.slice(1)))];
}
