"""Wake every task that is waiting for something to change."""

import asyncio
import random
from collections.abc import Iterator


class StartAgainError(Exception):
    """A passing fault has broken a part that cannot be started twice in one program."""


class Signal:
    """It remembers nothing: check the condition and wait with no `await` between the two."""

    def __init__(self) -> None:
        self._waiters: set[asyncio.Future[None]] = set()

    def fire(self) -> None:
        waiters, self._waiters = self._waiters, set()
        for waiter in waiters:
            _wake(waiter)

    async def wait(self, seconds: float | None = None) -> None:
        loop = asyncio.get_running_loop()
        waiter = loop.create_future()
        self._waiters.add(waiter)
        timer = None if seconds is None else loop.call_later(seconds, _wake, waiter)
        try:
            await waiter
        finally:
            self._waiters.discard(waiter)
            if timer:
                timer.cancel()


def jittered(pause: float) -> float:
    """So that many who failed together do not retry together."""
    return pause * random.uniform(0.5, 1)


def backoff(first: float, longest: float) -> Iterator[float]:
    """Pauses that double."""
    pause = first
    while True:
        yield jittered(pause)
        pause = min(2 * pause, longest)


def _wake(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)
