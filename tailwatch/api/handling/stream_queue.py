"""Do the work of each principal's streams in that principal's turns.

One turn serves as many streams as fit in it, so a thousand streams with one delivery each need few turns.
"""

import asyncio
import time
from collections import deque
from typing import Literal, Protocol

from tailwatch.runtime.scheduler import Scheduler

Left = Literal["nothing", "unsent", "more"]
"""What a stream has left to do: nothing for now, deliveries to send, or more steps to take."""


class Job(Protocol):
    """A stream, as the queue sees it."""

    @property
    def is_far_behind(self) -> bool: ...

    async def work(self, deadline: float) -> Left:
        """Work until the deadline at the latest. This must neither suspend nor raise."""


class _Lines:
    """One principal's waiting streams. Live ones queue apart, so that replays do not delay them."""

    def __init__(self) -> None:
        self.live: deque[Job] = deque()
        self.behind: deque[Job] = deque()
        self.server: asyncio.Task[None] | None = None

    def add(self, job: Job) -> None:
        (self.behind if job.is_far_behind else self.live).append(job)


class StreamQueue:
    """Calls the streams that have work, with one task for each principal that has any."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._lines: dict[str, _Lines] = {}

    def add(self, principal: str, job: Job) -> None:
        """Queue a job. It is called again and again until it has nothing left to do."""
        lines = self._lines.get(principal)
        if lines is None:
            lines = self._lines[principal] = _Lines()
            lines.server = asyncio.create_task(self._serve(principal, lines))
        lines.add(job)

    async def _serve(self, principal: str, lines: _Lines) -> None:
        first, second = lines.live, lines.behind
        try:
            while first or second:
                async with self._scheduler.turn(principal) as deadline:
                    while line := first or second:
                        job = line.popleft()
                        left = await job.work(deadline)
                        # It stays first, so that few streams hold unsent deliveries at once.
                        if left == "unsent":
                            line.appendleft(job)
                        elif left == "more":
                            lines.add(job)
                        if time.monotonic() >= deadline:
                            break
                first, second = second, first
        finally:
            del self._lines[principal]
