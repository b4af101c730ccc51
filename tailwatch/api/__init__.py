"""The HTTP API, which is the same on both hosts.

A request passes through these parts:

1. `server` finds its route in `table`, which gathers the modules of `routes`.
2. `handling.front_door` authenticates it, applies the rate limits, resolves its grants and makes a `Call`.
3. The route does its work in its principal's turns, so that no principal can hold up another. It counts the
   memory that it holds against `handling.memory_pool`.
4. Before data goes out, the route writes the audit record, and confirms that the access still holds.
5. The answer is one of the `models` as JSON, or a stream of server-sent events from `streams`.
"""
