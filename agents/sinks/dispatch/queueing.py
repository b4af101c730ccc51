"""Make decisions for a lane outside any shipment, and put the resulting messages in its queue."""

from collections.abc import Iterator
from contextlib import contextmanager

from tailwatch.agents.sinks.base import Sink
from tailwatch.agents.sinks.context import SinkShard
from tailwatch.agents.sinks.dispatch.checker import Checker
from tailwatch.agents.sinks.dispatch.gate import Gate
from tailwatch.pipeline.access.grants import Grants
from tailwatch.runtime.clock import wall_clock
from tailwatch.tables.shards.fates import FateNotes
from tailwatch.tables.shards.sink_ledger import Edit, Fate, Lane, Outgoing, Queued

AT_ONCE = 50
"""The number of alerts that are decided in one step."""
STEPS = 10
"""The number of steps after which a lane's queue must be sent before more is added."""


@contextmanager
def queueing(
    runner: SinkShard, sink: Sink, lane: Lane, grants: Grants | None
) -> Iterator[tuple[Gate, list[Outgoing]]]:
    """Yield a gate, and a list for the messages that it lets through. One checkpoint stores both."""
    ledger, edit, told = runner.store.ledger, Edit(), list[Outgoing]()
    fates = FateNotes(ledger, lane.sink)
    gate = Gate(sink, lane, ledger, edit, fates, Checker(runner, grants))
    yield gate, told
    gate.close()
    edit.apply()
    for outgoing in told:
        ledger.queue.append(lane, Queued(outgoing, wall_clock()))
        if outgoing.audience != "chats":  # a chat's copy has been waiting since its burst began
            fates.add(outgoing, Fate("queued"))
    fates.apply()
