"""Let the deliveries of one batch get out before the sequencer, or the follower, takes in the next.

They all share one event loop. A shard's commit needs several round trips to Kafka, and each answer would
wait for whatever is being decoded or stored just then. That would make each alert a whole batch later.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from tailwatch.runtime.scheduler import until_idle
from tailwatch.runtime.signals import Signal

_LONGEST_WAIT_SECONDS = 0.04
_HANDOVER_SECONDS = 0.002
"""The longest wait for woken tasks to get going: first the shards, and then their sinks."""


class RightOfWay:
    """A shard holds this while it reads new entries and commits their deliveries."""

    def __init__(self) -> None:
        self._holders = 0
        self._released = Signal()

    @contextmanager
    def held(self) -> Iterator[None]:
        self._holders += 1
        try:
            yield
        finally:
            self._holders -= 1
            self._released.fire()

    async def give(self) -> None:
        """Wait until no shard holds it, but only briefly, so that a slow shard cannot stop the log."""
        deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
        await until_idle(time.monotonic() + _HANDOVER_SECONDS)
        while self._holders and (left := deadline - time.monotonic()) > 0:
            await self._released.wait(left)
        await until_idle(time.monotonic() + _HANDOVER_SECONDS)
