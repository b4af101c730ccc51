"""Run work that cannot be cut into steps, such as compiling a long query, beside the event loop.

A query of 64 KiB takes up to a second to compile. In a thread it shares the interpreter with the loop, which
goes on serving. Each principal has one such job at a time, and then rests for as long as the job took.
"""

import asyncio
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar
from weakref import WeakValueDictionary

T = TypeVar("T")
_THREADS = ThreadPoolExecutor(2, "compiler")
_USUAL_SWITCH_SECONDS = sys.getswitchinterval()
_SWITCH_SECONDS = 0.0002
"""The loop waits this long for the interpreter after each system call. Python's default is 5 ms."""
_SHORT_BYTES = 1024


def may_compile_slowly(query: str, size: int) -> bool:
    """`size` counts the query and its parameters. Even a short regular expression can be slow."""
    return size > _SHORT_BYTES or "matches" in query.lower()


class Background:
    """Runs jobs in a small pool of threads, one at a time for each principal."""

    def __init__(self) -> None:
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._running = 0

    async def run(self, principal: str, work: Callable[[], T]) -> T:
        """Run `work` in a thread. It must not touch anything that the event loop changes."""
        loop, lock = asyncio.get_running_loop(), self._locks.setdefault(principal, asyncio.Lock())
        await lock.acquire()
        seconds = 0.0

        def timed() -> T:
            nonlocal seconds
            began = time.thread_time()
            try:
                return work()
            finally:
                seconds = time.thread_time() - began

        def finish(done: asyncio.Future[T]) -> None:
            done.exception()  # marks the exception as retrieved, in case the caller has gone
            self._count(-1)
            loop.call_later(seconds, lock.release)

        self._count(1)
        job = loop.run_in_executor(_THREADS, timed)
        job.add_done_callback(finish)
        # A thread cannot be stopped, so a caller that hangs up must not free the principal's place.
        await asyncio.wait([job])
        return job.result()

    def _count(self, change: int) -> None:
        self._running += change
        sys.setswitchinterval(_SWITCH_SECONDS if self._running else _USUAL_SWITCH_SECONDS)
