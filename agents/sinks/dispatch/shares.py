"""Hold a pump's work for each principal to that principal's share of the processor.

A pump waits for the scheduler before it asks for a slot at the sink. So it never holds a slot that others
could use while it waits for processor time.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from tailwatch.agents.sinks.context import SinkNode
from tailwatch.pipeline.subscriptions.allowance import STEP_SECONDS
from tailwatch.runtime.scheduler import Principal

_ALONE_SECONDS = 0.1
"""A principal that has the process to itself works in long slices, and so sends large shipments."""


class Shares:
    """A pump's access to the scheduler, which is bypassed while there is only one principal."""

    def __init__(self, node: SinkNode) -> None:
        self._node, self._scheduler = node, node.scheduler

    def may_work(self, principal: Principal) -> bool:
        """Whether the principal may work without waiting for a turn."""
        return not self._node.is_shared or self._scheduler.has_credit(principal)

    async def wait(self, principal: Principal) -> float:
        """Wait until the principal may work, and return for how many seconds."""
        if self.may_work(principal):
            return self.slice_seconds
        async with self._scheduler.turn(principal) as deadline:
            return deadline - time.monotonic()

    @property
    def slice_seconds(self) -> float:
        return STEP_SECONDS if self._node.is_shared else _ALONE_SECONDS

    @contextmanager
    def working(self, *principals: Principal) -> Iterator[float]:
        """Charge the block's time to these principals in equal parts. Yields its `time.monotonic` start."""
        began = time.monotonic()
        yield began
        if self._node.is_shared:
            seconds = time.monotonic() - began
            for principal in principals:
                self._scheduler.spend(principal, seconds / len(principals))
