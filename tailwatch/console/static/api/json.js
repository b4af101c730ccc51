// JSON that keeps integers beyond 2^53 exact, where the browser can.

const MAY_ROUND = /\d{16}/;

function keepExact(_key, value, context) {
  const rounds = Number.isInteger(value) && !Number.isSafeInteger(value);
  return rounds && context?.source ? JSON.rawJSON(context.source) : value;
}

export const parseJson = (text) => (MAY_ROUND.test(text) ? JSON.parse(text, keepExact) : JSON.parse(text));

/** Whether it is an object or a list. */
export const isNested = (value) => value !== null && typeof value === "object" && !JSON.isRawJSON?.(value);
