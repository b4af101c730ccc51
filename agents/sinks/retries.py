"""When a sink may be tried next. All shards of a process share this, so that they do not storm it in turn."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from agents.clock import wall_clock
from agents.host.retrying import jittered
from agents.host.signals import Signal
from tables.sink_ledger import Failing

_FIRST_SECONDS = 0.5
_LONGEST_RETRY_AFTER = 3600


class Retries:
    def __init__(self, max_backoff: int) -> None:
        self.failing: Failing | None = None
        self._longest = max_backoff / 1000
        self._not_before = 0.0
        self._one_at_a_time = asyncio.Lock()
        self._abandoned = Signal()

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """The pause is spent holding the lock, so a shard that has just failed is the last to try again."""
        async with self._one_at_a_time:
            while (pause := self._not_before - time.monotonic()) > 0:
                await self._abandoned.wait(pause)
            yield

    def succeeded(self) -> None:
        self.failing = None

    def failed(self, cause: str, retry_after: float) -> Failing:
        now, before = wall_clock(), self.failing
        attempts = before.attempts if before else 0
        pause = jittered(min(_FIRST_SECONDS * 2 ** min(attempts, 32), self._longest))
        if retry_after:
            pause += min(retry_after, _LONGEST_RETRY_AFTER)
        self._not_before = time.monotonic() + pause
        self.failing = Failing(before.since if before else now, attempts + 1, now + int(pause * 1000), cause)
        return self.failing

    def recall(self, stored: Failing) -> None:
        """What a shard's last owner knew."""
        if self.failing is None or self.failing.not_before < stored.not_before:
            pause = min((stored.not_before - wall_clock()) / 1000, _LONGEST_RETRY_AFTER + self._longest)
            self.failing, self._not_before = stored, time.monotonic() + pause

    def abandon(self) -> None:
        """The sink has been changed or removed."""
        self._not_before = 0
        self._abandoned.fire()
