"""Cache something that an issuer hands out, such as keys or a token, and renew it when it is old."""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable
from typing import Generic, NamedTuple, TypeVar

from tailwatch.auth.issuer import NoAnswer

_DEADLINE_SECONDS = 5.0
_GAP_SECONDS = 3.0
log = logging.getLogger(__name__)

Value = TypeVar("Value")


class Term(NamedTuple, Generic[Value]):
    """A fetched value, and for how many seconds from the start of its fetch it is fresh, and usable."""

    value: Value
    renew_after: float
    usable_for: float


class Lease(Generic[Value]):
    """A cached value.

    It is fetched once at a time, and callers cannot cause more than one fetch in a few seconds.
    """

    def __init__(
        self, what: str, fetch: Callable[[], Awaitable[Term[Value]]], clock: Callable[[], float]
    ) -> None:
        self._what = what
        self._fetch = fetch
        self._clock = clock
        self._value: Value | None = None
        self._renew_at = self._usable_until = self._doubted_at = -math.inf
        self._failure: str | None = None
        self._task: asyncio.Task[None] | None = None

    async def get(self) -> Value:
        if self._clock() >= self._renew_at:
            task = self._start()
            # Once a fetch has failed, callers do not wait for the next while the old value is usable.
            if not self._failure or self._clock() >= self._usable_until:
                await asyncio.wait([task])
        return self._held()

    async def doubt(self) -> Value:
        """Fetch the value early, for a caller who has reason to think that it is out of date."""
        if self._clock() >= (self._renew_at if self._failure else self._doubted_at + _GAP_SECONDS):
            self._doubted_at = self._clock()
            self._start()
        if self._task:
            await asyncio.wait([self._task])
        if self._failure:
            raise NoAnswer(self._failure)
        return self._held()

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    def _held(self) -> Value:
        if self._value is None or self._clock() >= self._usable_until:
            raise NoAnswer(self._failure or f"{self._what} did not come in time")
        return self._value

    def _start(self) -> asyncio.Task[None]:
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._renew())
        return self._task

    async def _renew(self) -> None:
        began = self._clock()
        try:
            async with asyncio.timeout(_DEADLINE_SECONDS):
                term = await self._fetch()
        except (NoAnswer, TimeoutError) as error:
            failure = f"{self._what} cannot be fetched: {str(error) or 'the issuer took too long'}"
            if not self._failure:
                log.warning("%s", failure)
            self._failure, self._renew_at = failure, self._clock() + _GAP_SECONDS
        else:
            if self._failure:
                log.info("%s can be fetched again", self._what)
            self._value, self._failure = term.value, None
            self._renew_at, self._usable_until = began + term.renew_after, began + term.usable_for
