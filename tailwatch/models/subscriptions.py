"""The answers about durable subscriptions, their progress and their parked deliveries."""

from typing import Annotated

from msgspec import Meta

from tailwatch.models.base import Json, Payload, one_of
from tailwatch.models.queries import ApiWarning

Origin = Annotated[str, one_of("api", "configuration")]
State = Annotated[str, one_of("waiting", "replaying", "live", "stopped", "unknown")]
Alert = Annotated[Json, Meta(extra_json_schema={"$ref": "#/components/schemas/AlertSettings"})]


class StoredQuery(Payload):
    """A subscription's query, which is stored as text even if it came as a plan."""

    sessionql: str


class Subscription(Payload, omit_defaults=True):
    """A durable subscription, as its owner sees it."""

    name: str
    principal: str | None
    origin: Origin
    query: StoredQuery
    parameters: Json
    """An operator who looks at another's subscription gets none."""
    secret_parameters: list[str]
    """The names of the secret parameters. Their values are never shown."""
    start: str
    sinks: list[str]
    alert: Alert | None
    paused: bool
    paused_until: str | None
    warnings: list[ApiWarning] = []
    """Only the answer to a PUT has warnings."""


class Subscriptions(Payload):
    """The principal's durable subscriptions."""

    subscriptions: list[Subscription]


class SinkProgress(Payload):
    """How one sink is doing with the deliveries of one subscription."""

    name: str
    backlog: int
    parked: int
    firing: int
    """The number of alerts that are not resolved."""
    failing_since: str | None
    cause: str | None
    """The receiver's last failure, for as long as this subscription's deliveries fail."""
    paused: bool


class SubscriptionProgress(Payload, omit_defaults=True):
    """How far a durable subscription has got."""

    name: str
    state: State
    """It is `unknown`, and the rest is null, while its shard is moving or its worker does not answer."""
    lag_seconds: float | None
    """How far the log's clock at the subscription's position is behind the wall clock."""
    deliveries: int | None
    state_entries: int | None
    sinks: list[SinkProgress] | None
    reason: str | None = None
    """Why the subscription has stopped, if it has."""
    warnings: list[ApiWarning] = []
    """Their spans point into the query as `GET /v1/subscriptions/{name}` gives it."""


class Progress(Payload):
    """The progress of each of the principal's durable subscriptions."""

    subscriptions: list[SubscriptionProgress]


class ManagedSubscription(Payload):
    """Anyone's durable subscription, as an operator sees it."""

    name: str
    principal: str | None
    origin: Origin
    shard: int
    state: State
    reason: str | None
    """Why the subscription has stopped, if it has."""
    lag_seconds: float | None
    lag_entries: int | None
    state_entries: int | None
    state_bytes: int | None
    query: str


class ManagedSubscriptions(Payload):
    """Everyone's durable subscriptions. Those with the largest state come first."""

    subscriptions: list[ManagedSubscription]


class ParkedDelivery(Payload):
    """A delivery that was set aside, because its sink kept failing to take it."""

    sink: str
    subscription: str
    principal: str | None
    delivery_id: str
    seq: int
    kind: str
    summary: str | None
    made_at: str
    parked_at: str
    cause: str


class ParkedDeliveries(Payload):
    """How many deliveries are parked, and the oldest of them, up to the request's `limit`."""

    total: int
    parked: list[ParkedDelivery]


class ParkedCount(Payload):
    """How many parked deliveries were resent or discarded."""

    count: int
