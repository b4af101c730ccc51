"""The answer about what is firing."""

from typing import Annotated, Any

from tailwatch.models.base import Json, Payload, one_of


class OpenAlert(Payload):
    """A row that a view holds, or one that is waiting out the view's `for`."""

    subscription: str
    principal: str | None
    key: Any
    """The view's key: a resource's id, or a group's values. A ranking is one alert, whose key is null."""
    key_label: str
    """The key as text. A pause with this as its label `key` covers the alert. It is empty if there is none.
    """
    state: Annotated[str, one_of("firing", "pending")]
    since: str
    """By the log's clock, when it began to fire or, if it is pending, when its `for` began."""
    since_is_exact: bool
    """False if it may have begun earlier, since its first delivery is too old or was before an edit."""
    fires_at: str | None
    """When a pending alert will fire, unless its row stops passing."""
    severity: str
    summary: str
    description: str
    labels: dict[str, str]
    runbook: str | None
    alert_key: str
    """The key by which sinks know it."""
    row: Json | None
    rows: list[Json] | None
    """A ranking has these in place of a row."""
    sinks: list[str]
    paused: bool
    """Whether a pause keeps it from its sinks."""
    paused_until: str | None
    """When that pause ends, if it has an end."""


class SeverityCount(Payload):
    """The number of alerts of one severity."""

    severity: str
    firing: int = 0
    pending: int = 0


class AlertCounts(Payload):
    """The number of alerts that pass the filters, on all pages together."""

    firing: int
    pending: int
    severities: list[SeverityCount]
    """The most severe comes first."""
    incomplete: int
    """The number of subscriptions whose alerts are missing or out of date."""


class IncompleteView(Payload):
    """A subscription whose alerts are missing from an answer, or are out of date."""

    subscription: str
    principal: str | None
    reason: Annotated[str, one_of("loading", "behind", "stopped", "unavailable", "too_large")]
    """Only with `behind` are its alerts in the answer, as they were a while ago."""
    message: str


class AlertPage(Payload):
    """What is firing, and what is about to. The most severe alerts come first."""

    alerts: list[OpenAlert]
    counts: AlertCounts
    complete: bool
    """If this is false, more may be firing than the answer shows."""
    incomplete: list[IncompleteView]
    """The first hundred of the subscriptions that make it so."""
    next_cursor: str | None
