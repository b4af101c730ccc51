"""Share the process's one core fairly among principals.

All work that a principal can make large is done in short slices, each inside `Scheduler.turn`.

1. A principal that asks for little gets its turn at once, and pays for it from its allowance.
2. Once the allowance is spent, the principal queues. The one that has had the least time goes first.
3. A principal loses its allowance if it fills a slice while anyone queues, or has a long queue itself.
   Otherwise ten busy principals could take the whole core in turns that never queue.
4. An event needs many rounds of the event loop to become a page. So while events arrive, each queued slice is
   followed by a rest, in which those rounds pass quickly. It goes on until the loop is idle, up to a limit.
"""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from tailwatch.pipeline.subscriptions.allowance import STEP_SECONDS, Allowance

Principal = str | None

_LONGEST_SLICE_SECONDS = 0.06
_LONGEST_REST_SECONDS = 0.5
_RESERVE_SECONDS = 0.015
"""While anyone queues, this much of each allowance is held back, so that many bursts cannot add up."""
_LONG_QUEUE = 16
_PATIENCE = 6
"""While the loop stays busy, a rest may last this many times as long as the work before it."""
_IDLE_ROUND_SECONDS = 0.00005
_SECONDS_PER_EVENT = 0.00004
_LIVE_SECONDS = 2
"""For this long after an event, more are expected."""
_MOST_REMEMBERED = 10_000


class Scheduler:
    """Decides whose slice of work runs next. There is one for the process."""

    def __init__(self) -> None:
        self._allowances: defaultdict[Principal, Allowance] = defaultdict(lambda: Allowance(time.monotonic))
        self.at_the_front: defaultdict[Principal, Allowance] = defaultdict(lambda: Allowance(time.monotonic))
        """Live durable subscriptions have allowances of their own, which a replay cannot use up."""
        self._queues: dict[Principal, deque[asyncio.Future[None]]] = {}
        self._used: dict[Principal, float] = {}
        """Each principal's time in queued turns. A newcomer starts level with whoever has had the least."""
        self._least_used = 0.0
        self._unrested = 0.0
        """The time worked since the last rest."""
        self._slice = STEP_SECONDS
        self._events, self._events_at = 0, float("-inf")
        self._dispatcher: asyncio.Task[None] | None = None

    @asynccontextmanager
    async def turn(self, principal: Principal) -> AsyncIterator[float]:
        """Yield the `time.monotonic()` by which the block should end. The block must not await."""
        allowance = self._allowances[principal]
        if self.has_credit(principal):
            await asyncio.sleep(0)  # other work of this principal may come first, and use the credit up
        if is_queued := not self.has_credit(principal):
            await self._wait(principal)
        began, seconds = time.monotonic(), self._slice if is_queued else STEP_SECONDS
        try:
            yield began + seconds
        finally:
            took = time.monotonic() - began
            if is_queued:
                self.charge(principal, took)
            else:
                allowance.credit -= took
            has_filled_it = took >= seconds and (is_queued or self._queues)
            if has_filled_it or len(self._queues.get(principal, ())) > _LONG_QUEUE:
                allowance.empty()

    def has_credit(self, principal: Principal) -> bool:
        """Whether the principal's turn would come at once."""
        allowance = self._allowances[principal]
        if principal in self._queues or not allowance.refill():
            return False
        return not self._queues or allowance.credit > _RESERVE_SECONDS

    @property
    def is_contended(self) -> bool:
        """Whether several principals are waiting for turns."""
        return len(self._queues) > 2

    def note_events(self, count: int) -> None:
        """Call this when events have entered the log, since their alerts must not wait for long work."""
        if count:
            self._events, self._events_at = self._events + count, time.monotonic()

    def charge(self, principal: Principal, seconds: float) -> None:
        """Count time against a principal's place in the queue, such as that of a checkpoint it caused."""
        self._used[principal] = max(self._used.get(principal, 0), self._least_used) + seconds
        self._unrested += seconds

    def spend(self, principal: Principal, seconds: float) -> None:
        """Count a cost that no turn measures. It uses up the principal's allowance, as a turn would."""
        if not self.has_credit(principal):
            self.charge(principal, seconds)
        else:
            self._allowances[principal].credit -= seconds

    async def _wait(self, principal: Principal) -> None:
        waiter = asyncio.get_running_loop().create_future()
        self._queues.setdefault(principal, deque()).append(waiter)
        if self._dispatcher is None or self._dispatcher.done():
            self._dispatcher = asyncio.create_task(self._dispatch())
        await waiter

    async def _dispatch(self) -> None:
        while self._queues:
            if self._unrested >= self._slice:
                await self._rest()
            principal = min(self._queues, key=lambda each: self._used.get(each, 0))
            self._least_used = max(self._least_used, self._used.get(principal, 0))
            queue = self._queues[principal]
            if not (waiter := queue.popleft()).done():
                waiter.set_result(None)
            if not queue:
                del self._queues[principal]
            await asyncio.sleep(0)  # the waiter runs before this goes on
        if len(self._allowances) > _MOST_REMEMBERED:
            self._allowances.clear()
            self._used.clear()

    async def _rest(self) -> None:
        """Leave the event loop to the work that does not queue."""
        worked, self._unrested = self._unrested, 0
        began, events = time.monotonic(), self._events
        # A step that ran far past its slice earns a longer rest, so that one page meets few such steps.
        overrun = max(0, worked - 2 * self._slice)
        is_resting = overrun or began - self._events_at < _LIVE_SECONDS
        if is_resting:
            await asyncio.sleep(min(worked + 2 * overrun, _LONGEST_REST_SECONDS))
        # In a backlog of events the loop is never idle. The slices then grow with the input, so that a
        # subscription that has fallen behind can catch up while its entries are still in the cache.
        wanted = (self._events - events) * _SECONDS_PER_EVENT
        self._slice = min(max(STEP_SECONDS, wanted), _LONGEST_SLICE_SECONDS)
        if is_resting and wanted < 2 * STEP_SECONDS:
            await until_idle(began + min(_PATIENCE * worked, _LONGEST_REST_SECONDS))


async def until_idle(deadline: float) -> None:
    """Wait for a round of the event loop in which nothing else has run."""
    while (began := time.monotonic()) < deadline:
        await asyncio.sleep(0)
        if time.monotonic() - began < _IDLE_ROUND_SECONDS:
            return
