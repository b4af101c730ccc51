"""The `[metrics]` and `[log]` tables."""

from typing import Annotated, Literal

from pydantic import BeforeValidator

from tailwatch.config.document import Table
from tailwatch.config.kinds import Address, Duration

_AnyCase = BeforeValidator(lambda word: word.lower() if isinstance(word, str) else word)


class Metrics(Table):
    """Where metrics and probes are served, and when the probes fail."""

    listen: Address | None = None
    """An address that serves the metrics and the probes in plain HTTP, without a token."""
    max_delay: Duration = "1m"  # type: ignore[assignment]
    """How far the clock, a replica, a shard or a sink may lag, and still count as healthy."""
    max_stall: Duration = "5m"  # type: ignore[assignment]
    """How long a loop that has work may stand still before /healthz fails."""


class Log(Table):
    """The format and the level of the process's log."""

    format: Annotated[Literal["json", "text"] | None, _AnyCase] = None
    """The log's format. By default, text on a terminal, and otherwise json."""
    level: Annotated[Literal["debug", "info", "warning", "error"], _AnyCase] = "info"
    """The lowest level that is logged."""
