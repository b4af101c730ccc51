"""The answers about a subscription's pauses."""

from typing import Annotated

from tailwatch.models.base import Payload, one_of
from tailwatch.models.subscriptions import Origin
from tailwatch.pipeline.basics.times import LATEST, format_time
from tailwatch.pipeline.log.pauses import PausePeriod


class Pause(Payload):
    """A time in which some or all of a subscription's alerts are held back."""

    id: str
    state: Annotated[str, one_of("active", "scheduled")]
    starts_at: str | None
    """It is null for a pause that the configuration gives no start."""
    until: str | None
    """It is null for a pause that lasts until it is ended."""
    labels: dict[str, str]
    """The pause covers the alerts that have all of these. With none, it covers every alert."""
    origin: Origin
    set_by: str | None
    set_at: str | None
    comment: str | None


class PauseList(Payload):
    """The pauses that are in force or still to come, in the order of their starts."""

    pauses: list[Pause]


def describe_pause(pause: PausePeriod, now: int) -> Pause:
    start = pause.start or pause.set_at
    return Pause(
        id=pause.id,
        state="scheduled" if now < pause.start else "active",
        starts_at=format_time(start) if start else None,
        until=format_time(pause.until) if pause.until < LATEST else None,
        labels=pause.labels,
        origin="configuration" if pause.configured else "api",
        set_by=pause.set_by,
        set_at=format_time(pause.set_at) if pause.set_at else None,
        comment=pause.comment,
    )
