"""Decide what a sink is told outside of any batch, and leave that in its route's queue."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from tailwatch.agents.sinks.base import Sink
from tailwatch.agents.sinks.dispatch.checker import Checker
from tailwatch.agents.sinks.dispatch.gate import Gate
from tailwatch.pipeline.access.grants import Grants
from tailwatch.runtime.clock import wall_clock
from tailwatch.tables.shards.sink_ledger import Edit, Outgoing, Queued, Route

if TYPE_CHECKING:
    from tailwatch.agents.host.shard_runner import ShardRunner

AT_ONCE = 50
"""The alerts that are decided in one step."""
STEPS = 10
"""The steps after which a route's queue is sent, before more is put into it."""


@contextmanager
def queueing(
    runner: "ShardRunner", sink: Sink, route: Route, grants: Grants | None
) -> Iterator[tuple[Gate, list[Outgoing]]]:
    """Gives a gate, and a list for what that lets through. Both reach the ledger in the same checkpoint."""
    ledger, edit, told = runner.store.ledger, Edit(), list[Outgoing]()
    gate = Gate(sink, route, ledger, edit, Checker(runner, grants))
    yield gate, told
    gate.close()
    edit.apply()
    for outgoing in told:
        ledger.queue.append(route, Queued(outgoing, wall_clock()))
