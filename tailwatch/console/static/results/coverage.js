// How far back the log reaches for the viewer, so that a time with no data is not taken for a quiet one.

import { Stream } from "../api/stream.js";

const EVERY_EVENT = "from events | project eventId";
const TIMESTAMP = /\d{4}-\d\d-\d\dT[\d:.]+Z/;

/**
 * That is where retention has cut the log, or else the first event that the viewer may see.
 * @returns {Promise<?number>} Null if the viewer may see no event.
 */
export async function logBegins(context) {
  const { warnings } = await context.api.post("v1/query", { query: EVERY_EVENT, page: { size: 1 } });
  const cut = warnings.find(({ code }) => code === "beyond_retention");
  return cut ? Date.parse(TIMESTAMP.exec(cut.message)[0]) : firstEventTime(context);
}

/** Only a stream gives the log's clock, which a backtest goes by. An event's own time may be far from it. */
function firstEventTime(context) {
  return new Promise((resolve, reject) => {
    const body = { query: EVERY_EVENT, start: "earliest", includeTime: true };
    const stream = new Stream(context, { method: "POST", path: "v1/subscribe", body }, {
      delivery: ({ time }) => time && finish(Date.parse(time)),
      state: (state, error) => (state === "failed" ? reject(error) : state === "live" && finish(null)),
    });
    function finish(time) {
      stream.stop();
      resolve(time);
    }
    stream.start();
  });
}
