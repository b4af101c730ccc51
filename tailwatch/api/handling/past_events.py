"""Read a resource's events for a caller. The work does not depend on events that are hidden from it."""

import time
from collections.abc import AsyncIterator, Sequence

from tailwatch.api.handling.call import Call
from tailwatch.api.handling.paging import require_indexes
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.basics.times import format_duration
from tailwatch.pipeline.log.entries import Event
from tailwatch.pipeline.subscriptions.subscription import as_seen_by

_EVENTS_A_SEARCH = 512
_EVENTS_A_TURN = 16


async def past_events(call: Call, keys: Sequence[bytes], position: int) -> AsyncIterator[Event]:
    """The events up to this position that the caller may see, newest first, within a one-off query's time."""
    node, replica = call.node, call.node.replica
    allowed, generation = node.settings.quotas.query_time, node.generation
    deadline = time.monotonic() + allowed / 1000
    while True:
        async with call.turn():
            require_indexes(call, generation)
            seqs = replica.global_seqs_of(keys, position, _EVENTS_A_SEARCH, call.grants)
        if not seqs:
            return
        for at in range(0, len(seqs), _EVENTS_A_TURN):
            if time.monotonic() > deadline:
                message = f"the search took longer than {format_duration(allowed)}"
                raise TailwatchError("resource_limit", message)
            async with call.turn():
                require_indexes(call, generation)
                events = list(replica.events_at(seqs[at : at + _EVENTS_A_TURN]))
            for event in events:
                if not event.seeded and (seen := as_seen_by(call.grants, event)):
                    yield seen
        position = seqs[-1] - 1
