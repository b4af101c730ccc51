"""A `[sinks.NAME]` table of type `heartbeat`."""

from typing import Literal

from agents.config.endpoints import EndpointSettings
from agents.config.kinds import Duration


class HeartbeatSinkSettings(EndpointSettings):
    type: Literal["heartbeat"]
    every: Duration = "1m"  # type: ignore[assignment]
