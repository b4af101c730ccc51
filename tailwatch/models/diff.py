"""The answer to a diff: what a change of rules would do."""

from typing import Annotated, Any

from tailwatch.models.base import Json, Payload, one_of


class DiffWording(Payload):
    """How an alert is worded, without the labels that a sink adds."""

    severity: str
    summary: str
    description: str
    labels: dict[str, str]
    runbook: str | None


class DiffRow(Payload, omit_defaults=True):
    """One alert of a view, or one delivery of another rule."""

    key: Any
    row: Json | None
    alert: DiffWording
    rows: list[Json] | None = None
    """The rows of a ranking."""
    time: str | None = None
    """When a pending alert would fire, or when a delivery would have been made."""
    former_row: Json | None = None
    """The row under the present rule, if that differs."""
    former_alert: DiffWording | None = None
    """The wording under the present rule, if that differs."""


class DiffRows(Payload):
    """How many rows have one outcome, and the first of them."""

    count: int
    sample: list[DiffRow]


class AlertsDiff(Payload):
    """What would become of a view's alerts at the moment of the change."""

    fire: DiffRows
    resolve: DiffRows
    keep: DiffRows
    pending: DiffRows
    """The rows of a changed query that would be waiting out their `for`, and fire unless they change."""


class DeliveriesDiff(Payload):
    """What the two rules would have delivered over the part of the period that the log has."""

    since: str
    until: str
    before: int
    """How many deliveries the present rule makes."""
    after: int
    """How many the proposed rule makes."""
    added: DiffRows
    dropped: DiffRows
    same: DiffRows


class SinkDiff(Payload):
    """What one sink would be told of a view's alerts, before any pause or throttle."""

    name: str
    change: Annotated[str, one_of("added", "removed", "kept")]
    fire: int
    resolve: int


class SubscriptionDiff(Payload):
    """The effect of adding, changing, renaming or removing one subscription."""

    name: str
    principal: str | None
    change: Annotated[str, one_of("added", "changed", "renamed", "removed")]
    former_name: str | None
    changed: list[str]
    """The keys that differ, such as `query`, `alert.severity` or `sinks.pager.labels`."""
    alerts: AlertsDiff | None = None
    """It is null if neither rule is a view, or if they could not be compared."""
    deliveries: DeliveriesDiff | None = None
    """It is null if both rules are views, or if they could not be compared."""
    sinks: list[SinkDiff] = []
    notes: list[str] = []
    """What else to know before making the change, in sentences."""


class NotCompared(Payload):
    """Something whose effect the diff does not show."""

    name: str | None
    """The subscription, or null if it concerns all of the principal's."""
    principal: str | None
    code: str
    """An error's code, or `secret_absent`, `grants_changed` or `out_of_time`."""
    message: str


class Diff(Payload):
    """What a change of rules would do, if it were made now."""

    subscriptions: list[SubscriptionDiff]
    unchanged: int
    not_compared: list[NotCompared]
