"""A `[sinks.NAME]` table of type `heartbeat`."""

import re
from typing import Literal, Self

from pydantic import model_validator

from tailwatch.config.endpoints import EndpointSettings
from tailwatch.config.kinds import Duration
from tailwatch.pipeline.basics.times import SECOND


class HeartbeatSinkSettings(EndpointSettings):
    """A sink that tells an outside monitor that Tailwatch is alive."""

    type: Literal["heartbeat"]
    """A dead man's switch: it is sent only while the clock and every shard advance."""
    every: Duration = "1m"  # type: ignore[assignment]
    """How often the heartbeat is sent; at least 1s."""
    format: Literal["ping", "alertmanager"] = "ping"
    """A plain POST, or an alert for the Alertmanager at `url`."""
    labels: dict[str, str] = {}
    """Labels to send with each heartbeat."""

    @model_validator(mode="after")
    def _can_be_sent(self) -> Self:
        if self.every < SECOND:
            raise ValueError("every is at least 1s, since the clock ticks no faster")
        if not all(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) for name in self.labels):
            raise ValueError("a label's name has letters, digits and underscores, and no digit first")
        return self
