"""A subscription's alert settings, and the alert that a sink gets for a delivery."""

import re
from typing import Literal

from msgspec import UNSET, Struct, UnsetType

Status = Literal["firing", "resolved", "event"]
DEFAULT_SEVERITY = "warning"
SEVERITY = re.compile(r"[A-Za-z0-9_-]{1,32}")


class Throttle(Struct, frozen=True):
    """A rate limit: at most `messages` in any period of `per` milliseconds."""

    messages: int
    per: int


class Alerting(Struct, frozen=True, omit_defaults=True):
    """A subscription's alert settings. Changing them does not restart the subscription.

    The severity, summary, description, labels and runbook are templates.
    """

    severity: str = DEFAULT_SEVERITY
    summary: str | None = None
    description: str | None = None
    labels: dict[str, str] = {}
    runbook: str | None = None
    throttle: Throttle | None = None
    snapshot: bool = True
    """Whether a view fires for what is already in it when it starts, or when it gains a sink."""


class Alert(Struct, rename="camel", frozen=True):
    """What a sink is told about one delivery, with the templates filled in."""

    key: str
    """Identifies the alert. It stays the same from firing to resolved."""
    status: Status
    since: str
    severity: str
    summary: str
    description: str
    labels: dict[str, str]
    runbook: str | None
    event_ids: list[str]
    held_back: int = 0
    """How many of the subscription's deliveries were kept from this sink since its last message."""
    url: str | UnsetType = UNSET
    """A link to the alert in the console. It is added when the alert is sent, and never stored."""
