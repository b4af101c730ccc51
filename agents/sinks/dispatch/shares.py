"""Hold a pump's work for each principal to that principal's share of the core.

A pump waits for the scheduler first, and for its sink only then. So it never keeps the sink from others while
it waits for time.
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
    def __init__(self, node: SinkNode) -> None:
        self._node, self._scheduler = node, node.scheduler

    def may_work(self, principal: Principal) -> bool:
        """Whether it need not wait."""
        return not self._node.is_shared or self._scheduler.has_credit(principal)

    async def wait(self, principal: Principal) -> float:
        """Returns how long it may then work."""
        if self.may_work(principal):
            return self.slice_seconds
        async with self._scheduler.turn(principal) as deadline:
            return deadline - time.monotonic()

    @property
    def slice_seconds(self) -> float:
        return STEP_SECONDS if self._node.is_shared else _ALONE_SECONDS

    @contextmanager
    def working(self, *principals: Principal) -> Iterator[float]:
        """They are charged for the block in equal parts. It gives the `time.monotonic` at which it began."""
        began = time.monotonic()
        yield began
        if self._node.is_shared:
            seconds = time.monotonic() - began
            for principal in principals:
                self._scheduler.spend(principal, seconds / len(principals))
