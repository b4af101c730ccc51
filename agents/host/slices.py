"""Do long work on a shard's store a slice at a time, in a principal's turns."""

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from tailwatch.runtime.scheduler import Principal, Scheduler

if TYPE_CHECKING:
    from tailwatch.agents.host.shard_runner import ShardRunner


class ShardStoppedError(Exception):
    """The shard has left this worker, and its store must no longer be touched."""


async def in_slices(
    scheduler: Scheduler, runner: "ShardRunner", principal: Principal, steps: Iterator[object]
) -> None:
    """Each step must be short. Other tasks may change the store between two of them."""
    while True:
        async with scheduler.turn(principal) as deadline:
            if runner.stopped:
                raise ShardStoppedError
            if not any(time.monotonic() >= deadline for _ in steps):
                return
