"""Run a long-lived command until a signal stops it."""

import asyncio
import logging
import signal
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any, NoReturn

from tailwatch.cli.errors import FAILED, REFUSED
from tailwatch.config.settings import Settings
from tailwatch.monitoring.logs import start_logging, wants_json
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.tables.storage.formats import StorageError

_EARLY_RECORDS = 10_000
log = logging.getLogger(__name__)


def load_and_start_logging(path: Path) -> Settings:
    """Load the configuration. What that logs is held until the log's format is known."""
    early = BufferingHandler(_EARLY_RECORDS)
    logging.root.addHandler(early)
    try:
        settings = Settings.load(path)
    finally:
        logging.root.removeHandler(early)
    start_logging(settings.log)
    for record in early.buffer:
        logging.root.handle(record)
    return settings


@contextmanager
def failures_logged(settings: Settings) -> Iterator[None]:
    """If the log is JSON, write a fatal error as a JSON line too, and exit."""
    try:
        yield
    except Exception as error:
        if not wants_json(settings.log):
            raise
        if isinstance(error, TailwatchError):
            _exit(error, REFUSED)
        if isinstance(error, StorageError):
            _exit(TailwatchError("index_unavailable", str(error)), FAILED)
        message = f"Tailwatch itself failed, with {type(error).__name__}"
        _exit(TailwatchError("internal_error", message), FAILED, error)


def _exit(error: TailwatchError, status: int, cause: Exception | None = None) -> NoReturn:
    log.critical("%s: %s", error.code, error.message, exc_info=cause, extra={"fields": error.to_json()})
    raise SystemExit(status)


class StopRequest:
    """Records whether a signal has asked the service to stop."""

    is_made = False


def run_until_stopped(
    service: Callable[[], Coroutine[Any, Any, None]], request: StopRequest | None = None
) -> None:
    """SIGTERM or SIGINT cancels the service, which then stops cleanly. A second one ends the process."""

    async def main() -> None:
        loop, task = asyncio.get_running_loop(), asyncio.create_task(service())

        def stop() -> None:
            log.info("stopping")
            if request:
                request.is_made = True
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
