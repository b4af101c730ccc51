"""Run blocking work that may never end."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future


async def in_own_thread(work: Callable[[], None]) -> None:
    """Use a daemon thread, so that a hang neither drains a pool nor keeps the process from ending."""
    done: Future[None] = Future()

    def run() -> None:
        if done.set_running_or_notify_cancel():
            try:
                work()
                done.set_result(None)
            except Exception as error:
                done.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    await asyncio.wrap_future(done)
