"""How a sink is doing, for the status and the metrics."""

from typing import NamedTuple


class SinkHealth(NamedTuple):
    """The state of one sink on one shard."""

    backlog: int = 0
    """Deliveries that it has yet to be sent."""
    oldest: int | None = None
    """When the oldest delivery of the backlog was made."""
    parked: int = 0
    firing: int = 0
    """Alerts that are not resolved, including those that are held back."""
    failing_since: int | None = None
    cause: str | None = None
    """Why the last attempt failed. It holds no address or secret."""
    paused: bool = False
    refusal: str | None = None
    """Says that the last message was refused for some of its recipients."""


class SinkCounts:
    """One sink's totals over all shards, since this process started."""

    def __init__(self) -> None:
        self.sent = 0
        self.failures = 0
        """This counts attempts, not deliveries."""
        self.held_back = 0
        self.parked = 0
        self.lost = 0
        """Deliveries that retention removed before they were sent."""
