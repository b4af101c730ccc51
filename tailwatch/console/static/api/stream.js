// A subscription's stream, which resumes by cursor after a lost connection.

import { eventsOf } from "./events.js";
import { ApiError } from "./http.js";
import { pause } from "./waiting.js";

const FIRST_PAUSE = 200;
const LONGEST_PAUSE = 5000;
const LEAST_SILENCE = 10_000;
const TURN = 30;

/**
 * @typedef {"connecting" | "replaying" | "live" | "reconnecting" | "paused" | "failed"} StreamState
 *
 * @typedef {object} Reader
 * @property {(delivery: object) => void} delivery
 * @property {(state: StreamState, error?: ApiError) => void} state
 * @property {() => void} [shortened] The log does not reach back to the start, so it begins at the earliest.
 * @property {(message: string) => void} [warned] The query's conditions ask about a time before the log.
 */

export class Stream {
  #api;
  #request;
  #reader;
  #silence;
  #cursor = null;
  #running = null;

  /**
   * @param {import("../main.js").Context} context
   * @param {{method: string, path: string, body?: object}} request
   * @param {Reader} reader
   */
  constructor({ api, capabilities }, request, reader) {
    this.#api = api;
    this.#request = request;
    this.#reader = reader;
    this.#silence = Math.max(3 * capabilities.limits.keepalive, LEAST_SILENCE);
  }

  /** Starts reading after this cursor, which is by default the last one received. */
  async start(cursor = this.#cursor) {
    this.stop();
    this.#cursor = cursor;
    this.#running = new AbortController();
    const api = this.#api.until(this.#running.signal);
    this.#reader.state("connecting");
    for (let wait = FIRST_PAUSE; !api.signal.aborted; wait = Math.min(2 * wait, LONGEST_PAUSE)) {
      const before = this.#cursor;
      const error = await this.#connect(api).catch((thrown) => thrown);
      if (api.signal.aborted) return;
      if (error?.code === "cursor_expired" && error.cursor && !this.#cursor) {
        this.#cursor = error.cursor;
        this.#reader.shortened?.();
        continue;
      }
      // If the token ended the stream, reconnect once more: the 401 then makes the console ask for a new token.
      const isFinal = error instanceof ApiError && !error.retryable;
      if (isFinal && (error.status || error.code !== "permission_denied")) return this.#reader.state("failed", error);
      if (this.#cursor !== before) wait = FIRST_PAUSE;
      this.#reader.state("reconnecting", error instanceof ApiError ? error : undefined);
      await pause(wait * (0.5 + Math.random() / 2), api.signal);
    }
  }

  stop() {
    this.#running?.abort();
  }

  async #connect(api) {
    const connection = new AbortController();
    const watch = () => setTimeout(() => connection.abort(), this.#silence);
    let watchdog = watch();
    try {
      const { method, path, body } = this.#request;
      const headers = this.#cursor ? { "Last-Event-ID": this.#cursor } : {};
      const response = await api.until(connection.signal).open(method, path, body, headers);
      this.#reader.state("replaying");
      let turnEnds = performance.now() + TURN;
      for await (const events of eventsOf(response)) {
        clearTimeout(watchdog);
        for (const event of events) if (!api.signal.aborted) this.#hand(event);
        if (performance.now() > turnEnds && !document.hidden) {
          await pause(0, api.signal); // a fast feed must leave time for keys and drawing
          turnEnds = performance.now() + TURN;
        }
        watchdog = watch();
      }
    } finally {
      clearTimeout(watchdog);
      connection.abort();
    }
  }

  /** A fault in the reader ends the stream. It must not pass for a lost connection, which is tried for ever. */
  #hand(event) {
    if (event.name === "error") throw new ApiError(event.data.error);
    try {
      this.#take(event);
    } catch (error) {
      throw new ApiError({ code: "not_shown", message: `a delivery could not be shown: ${error.message}`, retryable: false });
    }
  }

  #take({ name, id, data }) {
    this.#cursor = id ?? this.#cursor;
    if (name === "delivery") this.#reader.delivery(data);
    if (name !== "caught_up") return;
    // The editor shows the warnings about the query itself.
    for (const { code, message } of data.warnings ?? []) if (code === "beyond_retention") this.#reader.warned?.(message);
    this.#reader.state("live");
  }
}
