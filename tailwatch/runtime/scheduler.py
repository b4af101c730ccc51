"""Share the process's one core fairly among principals.

All work that a principal can make large is done in short slices, each inside `Scheduler.turn`. A principal
that asks for little gets its turn at once. The others queue, and the one that has had the least time goes
first.

An event needs many rounds of the event loop to become a page. So while events arrive, each queued slice is
followed by a rest, in which those rounds pass quickly.
"""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from tailwatch.pipeline.subscriptions.allowance import STEP_SECONDS, Allowance

Principal = str | None

_LONGEST_SLICE_SECONDS = 0.03
_LONGEST_REST_SECONDS = 0.5
_LIVE_SECONDS = 2
_BURST_GAP_SECONDS = 0.002
_MOST_REMEMBERED = 10_000


class Scheduler:
    def __init__(self, count_events: Callable[[], int]) -> None:
        self._count_events = count_events
        self._allowances: defaultdict[Principal, Allowance] = defaultdict(lambda: Allowance(time.monotonic))
        self.at_the_front: defaultdict[Principal, Allowance] = defaultdict(lambda: Allowance(time.monotonic))
        """The allowances of durable subscriptions that are live. A principal's replays do not use these up.
        """
        self._queues: dict[Principal, deque[asyncio.Future[None]]] = {}
        self._used: dict[Principal, float] = {}
        """The time that each has had in queued turns, counted from that of the least served when it came."""
        self._least_used = 0.0
        self._unrested = 0.0
        """The time worked since the last rest."""
        self._slice = STEP_SECONDS
        self._events, self._events_at = 0, float("-inf")
        self._requests = 0
        self._dispatcher: asyncio.Task[None] | None = None

    @asynccontextmanager
    async def turn(self, principal: Principal) -> AsyncIterator[float]:
        """Gives the `time.monotonic()` by which the block should end. The block must not await."""
        allowance = self._allowances[principal]
        if principal not in self._queues and allowance.refill():
            await asyncio.sleep(0)
            is_queued = allowance.credit <= 0  # its other work may have come first
        else:
            is_queued = True
        if is_queued:
            await self._wait(principal)
        began = time.monotonic()
        try:
            yield began + (self._slice if is_queued else STEP_SECONDS)
        finally:
            if is_queued:
                self.charge(principal, time.monotonic() - began)
            else:
                allowance.credit -= time.monotonic() - began

    def has_credit(self, principal: Principal) -> bool:
        """Whether its turn would come at once."""
        return principal not in self._queues and self._allowances[principal].refill()

    def charge(self, principal: Principal, seconds: float) -> None:
        """Also for work that a principal has caused, but that could not be done in its turn."""
        self._used[principal] = max(self._used.get(principal, 0), self._least_used) + seconds
        self._unrested += seconds

    def spend(self, principal: Principal, seconds: float) -> None:
        """For a cost that no turn measures. It uses up the principal's allowance, as a turn would."""
        if principal in self._queues or self._allowances[principal].credit <= 0:
            self.charge(principal, seconds)
        else:
            self._allowances[principal].credit -= seconds

    def note_request(self) -> None:
        self._requests += 1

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
        worked, self._unrested = self._unrested, 0
        began, events = time.monotonic(), self._count_events()
        if events != self._events:
            self._events, self._events_at = events, began
        # A step that could not be cut short is made up for, so that a page meets few of them.
        overrun = max(0, worked - 2 * self._slice)
        rest = min(worked + 2 * overrun, _LONGEST_REST_SECONDS)
        rest = rest if overrun or began - self._events_at < _LIVE_SECONDS else 0
        requests = self._requests
        await asyncio.sleep(rest)
        # Connections are accepted in order, so one that follows a burst waits until that has been taken in.
        while rest and self._requests > requests + 1 and time.monotonic() < began + _LONGEST_REST_SECONDS:
            requests = self._requests
            await asyncio.sleep(_BURST_GAP_SECONDS)
            rest = time.monotonic() - began
        # If the loop's other work takes long rounds, as in a backlog, short slices would only starve the
        # queue.
        others = time.monotonic() - began - rest
        self._slice = min(max(STEP_SECONDS, others / 2), _LONGEST_SLICE_SECONDS)
