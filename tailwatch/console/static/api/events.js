// Read server-sent events from a response. EventSource cannot send a token or a body.

import { parseJson } from "./json.js";

/**
 * Yields the complete events of each chunk. An event that a lost connection cuts short is dropped.
 * @returns {AsyncGenerator<{name: string, id?: string, data: object}[]>}
 */
export async function* eventsOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const blocks = (rest + chunk.value).split("\n\n");
    rest = blocks.pop();
    yield blocks.map(parse).filter(Boolean);
  }
}

function parse(block) {
  const fields = new Map();
  for (const line of block.split("\n")) {
    const colon = line.indexOf(": ");
    if (colon > 0) fields.set(line.slice(0, colon), line.slice(colon + 2));
  }
  return fields.has("data") && { name: fields.get("event"), id: fields.get("id"), data: parseJson(fields.get("data")) };
}
