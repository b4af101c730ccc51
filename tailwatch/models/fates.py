"""The answers about what became of deliveries at their sinks."""

from typing import Annotated, Any

from tailwatch.models.base import Payload, one_of


class SinkFate(Payload):
    """What became of one delivery at one sink."""

    sink: str
    fate: Annotated[str, one_of("sent", "waiting", "held", "parked", "discarded", "skipped", "unknown")]
    reason: str | None
    """A word for programs. For `held` it is `pause`, `throttle`, `sink_paused` or `grants`."""
    detail: str
    """The same for people, with the receiver's failure if there was one."""
    at: str | None
    """When it was parked or discarded, or sent after a wait. It is null for one that was sent at once."""


class DeliveryFates(Payload):
    """One delivery, with its fate at each sink."""

    delivery_id: str
    seq: int
    time: str
    """When the delivery was stored, and so could first be sent."""
    kind: str
    key: Any
    summary: str
    before_edit: bool
    """Whether an earlier form of the subscription made it. `seq` starts again at each edit."""
    sinks: list[SinkFate]


class FatesPage(Payload):
    """Deliveries, newest first. A narrowed page can be short or empty although more follow."""

    deliveries: list[DeliveryFates]
    next_cursor: str | None


class Resent(Payload):
    """What became of parked deliveries in the first seconds after they were resent."""

    count: int = 0
    sent: int = 0
    parked: int = 0
    """Those that were refused, and are parked again."""
    waiting: int = 0
    """Those that are still queued. They are retried like any other delivery."""
    cause: str | None = None
    """Why some are parked or waiting. It is null if their first attempt is still under way."""
