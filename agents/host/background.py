"""Run work that has no steps of its own, such as compiling a long query, in its principal's turns.

A query of 64 KiB takes about a second to compile. The work therefore gets a thread, which can be suspended
at any function call. The thread runs only during a turn, while the event loop waits for it. If the two ran
side by side, the loop would have to win the interpreter back after each of its system calls.
"""

import asyncio
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Generic, TypeVar
from weakref import WeakValueDictionary

from tailwatch.runtime.scheduler import Scheduler

T = TypeVar("T")
_SHORT_BYTES = 1024
_GRACE_SECONDS = 0.02
"""How long past the end of a turn the loop waits for the thread to suspend itself."""
_LONGEST_SUSPENSION_SECONDS = 3
"""If no turn has come by then, the loop may be waiting for a lock that the thread holds, such as an import's.
"""


def may_compile_slowly(query: str, size: int) -> bool:
    """`size` counts the query and its parameters. Even a short regular expression can be slow."""
    return size > _SHORT_BYTES or "matches" in query.lower() or "extract" in query.lower()


class _Abandoned(BaseException):
    """Ends work whose caller has gone."""


class _Job(Generic[T]):
    """Work in a thread that runs only while `step` waits for it."""

    def __init__(self, work: Callable[[], T]) -> None:
        self.outcome: Future[T] = Future()
        self._resumed, self._suspended = threading.Event(), threading.Event()
        self._ends_at, self._is_abandoned = 0.0, False
        self._thread = threading.Thread(target=self._run, args=(work,), name="compiler", daemon=True)

    def step(self, ends_at: float) -> None:
        self._ends_at = ends_at
        self._suspended.clear()
        self._resumed.set()
        if self._thread.ident is None:
            self._thread.start()
        if not self.outcome.done():
            self._suspended.wait(ends_at - time.monotonic() + _GRACE_SECONDS)

    def abandon(self) -> None:
        self._is_abandoned = True
        self._resumed.set()

    def _run(self, work: Callable[[], T]) -> None:
        try:
            sys.settrace(self._suspend_if_late)
            try:
                result = work()
            finally:
                sys.settrace(None)
            self.outcome.set_result(result)
        except BaseException as error:
            self.outcome.set_exception(error)
        self._suspended.set()

    def _suspend_if_late(self, *_: object) -> None:
        """Python calls this whenever the work calls a function."""
        if time.monotonic() < self._ends_at:
            return
        self._resumed.clear()
        self._suspended.set()
        if not (self._is_abandoned or self._resumed.wait(_LONGEST_SUSPENSION_SECONDS)):
            sys.settrace(None)
        if self._is_abandoned:
            raise _Abandoned


class Background:
    """Runs one job at a time for each principal."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def run(self, principal: str, work: Callable[[], T]) -> T:
        """The work must touch nothing that the loop changes."""
        async with self._locks.setdefault(principal, asyncio.Lock()):
            job = _Job(work)
            try:
                while not job.outcome.done():
                    async with self._scheduler.turn(principal) as ends_at:
                        job.step(ends_at)
            finally:
                job.abandon()
            return job.outcome.result()
