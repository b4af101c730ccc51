"""Limit the concurrent requests to a sink. All shards of a process share the limit.

A stream gets one request at a time. At any other sink, each principal may have one first attempt and one
retry in flight. While the sink is down, only one request of any principal may be. A first attempt that hangs
stops counting after half a second, so that it holds up only its own subscription.
"""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from tailwatch.agents.sinks.retries import Retries
from tailwatch.runtime.scheduler import Principal

_SLOW_SECONDS = 0.5
_MOST_PROMPT = 8
"""The most requests in flight, not counting those that have become slow."""
_MOST_OF_A_PRINCIPAL, _MOST = 16, 256


@dataclass(eq=False)
class _Request:
    principal: Principal
    is_retry: bool
    began: float = 0
    admitted: asyncio.Future[None] = field(default_factory=lambda: asyncio.get_running_loop().create_future())


class Limiter:
    """The queue of requests that are waiting for one sink."""

    def __init__(self, retries: Retries, one_at_a_time: bool) -> None:
        self._retries, self._one_at_a_time = retries, one_at_a_time
        self._waiting: dict[_Request, None] = {}
        self._under_way: list[_Request] = []
        self._timer: asyncio.TimerHandle | None = None
        self._is_abandoned = False

    @asynccontextmanager
    async def slot(self, principal: Principal, is_retry: bool) -> AsyncIterator[float]:
        """Wait until a request may start, and yield that `time.monotonic`. Eligible ones go in order."""
        request = _Request(principal, is_retry)
        self._waiting[request] = None
        try:
            self._admit()
            await request.admitted
            yield request.began
        finally:
            self._waiting.pop(request, None)
            if request in self._under_way:
                self._under_way.remove(request)
                self._admit()

    def abandon(self) -> None:
        """Release all who wait, because the sink has been changed or removed."""
        self._is_abandoned = True
        self._admit()

    def _admit(self) -> None:
        if self._timer:
            self._timer.cancel()
        now, admitted = time.monotonic(), []
        for request in self._waiting:
            if not (self._is_abandoned or self._has_room(now)):
                break
            if not request.admitted.done() and (self._is_abandoned or self._may_go(request, now)):
                request.began = now
                request.admitted.set_result(None)
                self._under_way.append(request)
                admitted.append(request)
        for request in admitted:
            del self._waiting[request]
        changes = [self._retries.not_before, self._retries.retries_not_before]
        changes += (each.began + _SLOW_SECONDS for each in self._under_way)
        if self._waiting and (later := [each for each in changes if each > now]):
            self._timer = asyncio.get_running_loop().call_later(min(later) - now, self._admit)

    def _has_room(self, now: float) -> bool:
        if now < self._retries.not_before:
            return False
        if self._one_at_a_time:
            return not self._under_way
        prompt = sum(now < each.began + _SLOW_SECONDS for each in self._under_way)
        return prompt < (1 if self._retries.down else _MOST_PROMPT) and len(self._under_way) < _MOST

    def _may_go(self, request: _Request, now: float) -> bool:
        own = [each for each in self._under_way if each.principal == request.principal]
        if request.is_retry:
            return now >= self._retries.retries_not_before and not any(each.is_retry for each in own)
        is_held_up = any(not each.is_retry and now < each.began + _SLOW_SECONDS for each in own)
        return not is_held_up and len(own) < _MOST_OF_A_PRINCIPAL
