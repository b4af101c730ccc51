"""Run a long-lived command until a signal stops it."""

import asyncio
import logging
import signal
import time
from collections.abc import Callable, Coroutine
from typing import Any

log = logging.getLogger(__name__)


def start_logging() -> None:
    logging.Formatter.converter = time.gmtime
    logging.basicConfig(
        format="%(asctime)s.%(msecs)03dZ %(levelname)s %(message)s", datefmt="%Y-%m-%dT%H:%M:%S"
    )
    logging.getLogger("agents").setLevel(logging.INFO)
    # They log every retry. What matters reaches us as an exception, and is logged once, with its context.
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    # Its report of a malformed request quotes the request, which may hold a token.
    logging.getLogger("aiohttp.server").addFilter(_is_our_fault)
    for name in ("faust", "mode"):
        logging.getLogger(name).setLevel(logging.ERROR)


def _is_our_fault(record: logging.LogRecord) -> bool:
    kind = record.exc_info[0] if record.exc_info else None
    return kind is None or not kind.__module__.startswith("aiohttp")


def run_until_stopped(service: Callable[[], Coroutine[Any, Any, None]]) -> None:
    """SIGTERM or SIGINT cancels the service, which then stops cleanly. A second one ends the process."""

    async def main() -> None:
        loop, task = asyncio.get_running_loop(), asyncio.create_task(service())

        def stop() -> None:
            log.info("stopping")
            for number in (signal.SIGTERM, signal.SIGINT):
                loop.remove_signal_handler(number)
                signal.signal(number, signal.SIG_DFL)
            task.cancel()

        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, stop)
        await asyncio.wait([task])
        if task.cancelled():
            if not task.cancelling():
                raise RuntimeError("a library cancelled the service, though nothing asked it to stop")
            log.info("stopped")
            return
        error = task.exception()
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if error:
            raise error

    import uvloop

    uvloop.run(main())
