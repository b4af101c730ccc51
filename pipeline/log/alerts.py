"""How a subscription's deliveries are put to people, and what a sink is told of each."""

import re
from typing import Literal

from msgspec import UNSET, Struct, UnsetType

Status = Literal["firing", "resolved", "event"]
DEFAULT_SEVERITY = "warning"
SEVERITY = re.compile(r"[A-Za-z0-9_-]{1,32}")


class Throttle(Struct, frozen=True):
    """At most so many messages in any period of this length."""

    messages: int
    per: int


class Alerting(Struct, frozen=True, omit_defaults=True):
    """What a subscription asks of its sinks. It may change without starting the subscription afresh."""

    severity: str = DEFAULT_SEVERITY
    summary: str | None = None
    description: str | None = None
    labels: dict[str, str] = {}
    runbook: str | None = None
    """These five are templates."""
    throttle: Throttle | None = None
    snapshot: bool = True
    """Whether a view fires for what is already in it when it starts, or when it gains a sink."""


class Alert(Struct, rename="camel", frozen=True):
    key: str
    """The same from firing to resolved."""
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
    """Opens it in the console. It is added when the alert is sent, and never stored."""
