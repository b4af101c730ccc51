// Requests to the public API. Addresses are relative, so the console works behind a path prefix.

import { parseJson } from "./json.js";

const ROOT = new URL("../../", import.meta.url);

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
  if (response.ok) return response;
  const fault = (await response.json().catch(() => null))?.error; // a proxy's error page is not our JSON
  options.signal?.throwIfAborted();
  throw fault?.code ? new ApiError(fault, response.status) : unreachable(response.status);
}

export const fetchSite = async () => (await send("console/site.json", {})).json();

export const subscriptionPath = (name) => `v1/subscriptions/${encodeURIComponent(name)}`;

export class Api {
  #token;
  #onRefused;

  /** @param {(error: ApiError) => void} [onRefused] Called when the server refuses the token. */
  constructor(token, signal, onRefused) {
    this.#token = token;
    this.#onRefused = onRefused;
    /** @type {AbortSignal} */
    this.signal = signal;
  }

  /** Returns a copy whose requests are also aborted by this signal. */
  until(signal) {
    return new Api(this.#token, AbortSignal.any([this.signal, signal]), this.#onRefused);
  }

  /** @returns {Promise<Response>} */
  async open(method, path, body, headers = {}) {
    try {
      return await send(path, {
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

  async request(method, path, body) {
    const text = await (await this.open(method, path, body)).text();
    return text ? parseJson(text) : null;
  }

  get(path, query = {}) {
    const given = Object.entries(query).filter(([, value]) => value != null);
    return this.request("GET", given.length ? `${path}?${new URLSearchParams(given)}` : path);
  }

  post(path, body) {
    return this.request("POST", path, body);
  }
}
