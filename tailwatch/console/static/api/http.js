// Requests to the public API. Addresses are relative, so the console works behind a path prefix.

import { connection } from "./connection.js";
import { parseJson } from "./json.js";

const ROOT = new URL("../../", import.meta.url);
const LONGEST_SILENCE = 10_000;
const LONGEST_READ = 15_000;
const LONGEST_WORK = 120_000;
/** The routes on which an operator may name an owner, and those on which a member may name its team. */
const FOR_OPERATORS = /^v1\/(subscriptions|progress|parked)\b/;
const FOR_TEAMS = /^v1\/(subscriptions|progress|parked|capabilities|subscribe|query|explain|resources)\b/;

export class ApiError extends Error {
  /** @param {{code: string, message: string, retryable: boolean, span?: object, cursor?: string}} fault */
  constructor({ code, message, retryable, span, cursor }, status = 0) {
    super(message);
    Object.assign(this, { code, retryable, span, cursor, status });
  }
}

export function unreachable(status = 0) {
  const message = status ? `the server answered HTTP ${status}` : "the server cannot be reached";
  return new ApiError({ code: "unavailable", message, retryable: status === 0 || status >= 500 }, status);
}

async function send(path, options) {
  let response;
  try {
    response = await fetch(new URL(path, ROOT), { ...options, redirect: "error" });
  } catch (error) {
    throw options.signal?.aborted ? error : unreachable();
  }
  if (response.status < 500) connection.heardAt = Date.now();
  if (response.ok) return response;
  const fault = (await response.json().catch(() => null))?.error; // a proxy's error page is not our JSON
  options.signal?.throwIfAborted();
  throw fault?.code ? new ApiError(fault, response.status) : unreachable(response.status);
}

/**
 * Runs a request, and gives it up once the server has answered nothing for ten seconds.
 * A server that answers other requests meanwhile is only busy, and gets longer.
 * @param {(signal: AbortSignal) => Promise<string>} read Sends the request, and reads the whole answer.
 */
async function inTime(method, read) {
  const [deadline, began] = [new AbortController(), Date.now()];
  const timer = setInterval(() => {
    const isSilent = Date.now() - Math.max(began, connection.heardAt) >= LONGEST_SILENCE;
    if (isSilent || Date.now() - began >= (method === "GET" ? LONGEST_READ : LONGEST_WORK)) deadline.abort();
  }, 500);
  try {
    const text = await read(deadline.signal);
    return text ? parseJson(text) : null;
  } catch (error) {
    if (!deadline.signal.aborted) throw error instanceof TypeError ? unreachable() : error;
    const doubt = ["PUT", "DELETE"].includes(method) ? ", so the change may or may not have been made" : "";
    throw new ApiError({ code: "unavailable", message: `the server did not answer in time${doubt}`, retryable: true });
  } finally {
    clearInterval(timer);
  }
}

export const fetchSite = () => inTime("GET", async (signal) => (await send("console/site.json", { signal })).text());

export const subscriptionPath = (name) => `v1/subscriptions/${encodeURIComponent(name)}`;

export class Api {
  #token;
  #onRefused;
  /** @type {?{principal: string, routes: RegExp}} Whom its requests name, and on which routes. */
  #scope = null;

  /** @param {(error: ApiError) => void} [onRefused] Called when the server refuses the token. */
  constructor(token, signal, onRefused) {
    this.#token = token;
    this.#onRefused = onRefused;
    /** @type {AbortSignal} */
    this.signal = signal;
  }

  /** Returns a copy whose requests are also aborted by this signal. */
  until(signal) {
    return this.#copy(AbortSignal.any([this.signal, signal]), this.#scope);
  }

  /** Returns a copy that acts for a team of the viewer. Insights and sessions are still the viewer's own. */
  actingFor(team) {
    return this.#copy(this.signal, { principal: team, routes: FOR_TEAMS });
  }

  /** Returns a copy with which an operator reads and pauses another's subscriptions. */
  lookingAt(owner) {
    return this.#copy(this.signal, { principal: owner, routes: FOR_OPERATORS });
  }

  #copy(signal, scope) {
    const copy = new Api(this.#token, signal, this.#onRefused);
    copy.#scope = scope;
    return copy;
  }

  #scoped(path) {
    if (!this.#scope?.routes.test(path)) return path;
    return `${path}${path.includes("?") ? "&" : "?"}principal=${encodeURIComponent(this.#scope.principal)}`;
  }

  /** @returns {Promise<Response>} It has no time limit, since it may be a stream. */
  async open(method, path, body, headers = {}) {
    try {
      return await send(this.#scoped(path), {
        method,
        body: body && JSON.stringify(body),
        headers: { ...headers, Authorization: `Bearer ${this.#token}`, "Content-Type": "application/json" },
        signal: this.signal,
      });
    } catch (error) {
      if (error.status === 401) this.#onRefused?.(error);
      throw error;
    }
  }

  request(method, path, body) {
    return inTime(method, async (signal) => (await this.until(signal).open(method, path, body)).text());
  }

  get(path, query = {}) {
    const given = Object.entries(query).filter(([, value]) => value != null);
    return this.request("GET", given.length ? `${path}?${new URLSearchParams(given)}` : path);
  }

  post(path, body) {
    return this.request("POST", path, body);
  }
}
