"""Set up the log of a long-running command, as text or as one JSON object a line."""

import json
import logging
import sys
import threading
from datetime import UTC, datetime
from typing import Any

from tailwatch.config.monitoring import Log

log = logging.getLogger(__name__)


class _Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        """A message may quote a record, which must not forge a line or drive the terminal."""
        message = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in record.message)
        return f"{_time(record)} {record.levelname} {message}"


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, Any] = {
            "time": _time(record),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info and record.exc_info[0]:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line | getattr(record, "fields", {}))


class _Stderr(logging.StreamHandler):  # type: ignore[type-arg]
    def handleError(self, record: logging.LogRecord) -> None:
        """The standard handler would print a bare traceback, and the message's arguments, which may be
        secret.
        """
        if record.name != log.name:
            log.error("a message from %s:%d could not be written", record.pathname, record.lineno)


def wants_json(settings: Log) -> bool:
    return settings.format == "json" if settings.format else not sys.stderr.isatty()


def start_logging(settings: Log) -> None:
    handler = _Stderr()
    handler.setFormatter(_Json() if wants_json(settings) else _Text())
    level = logging.getLevelNamesMapping()[settings.level.upper()]
    handler.setLevel(level)
    # Libraries stay at warnings whatever the level: below that they quote addresses and credentials.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("tailwatch").setLevel(level)
    # aiokafka logs every retry. What matters reaches us as an exception, and is logged once, in context.
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    logging.getLogger("asyncio").addFilter(_is_news)
    # aiohttp's report of a malformed request quotes the request, which may hold a token.
    logging.getLogger("aiohttp.server").addFilter(_is_our_fault)
    for name in ("faust", "mode"):
        logging.getLogger(name).setLevel(logging.ERROR)
    logging.captureWarnings(True)
    sys.excepthook = lambda _, error, __: log.critical("Tailwatch itself failed", exc_info=error)
    threading.excepthook = lambda failure: log.error("a thread failed", exc_info=failure.exc_value)
    sys.unraisablehook = lambda failure: log.error("an exception was ignored", exc_info=failure.exc_value)


def _is_our_fault(record: logging.LogRecord) -> bool:
    kind = record.exc_info[0] if record.exc_info else None
    return kind is None or not kind.__module__.startswith("aiohttp")


def _is_news(record: logging.LogRecord) -> bool:
    """aiokafka puts a producer's failure in several futures. One is awaited, and asyncio reports the rest."""
    kind = record.exc_info[0] if record.exc_info else None
    is_kafkas = kind is not None and kind.__module__.startswith("aiokafka")
    return not (is_kafkas and record.getMessage().startswith("Future exception was never retrieved"))


def _time(record: logging.LogRecord) -> str:
    time = datetime.fromtimestamp(record.created, UTC)
    return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")
