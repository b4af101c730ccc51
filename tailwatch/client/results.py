"""What the server answers. Fields that a later release adds are ignored."""

from typing import Any

from msgspec import Struct, field

Json = dict[str, Any]


class Result(Struct, rename="camel"):
    pass


class Watermark(Result):
    index: str
    generation: str
    built_through_seq: int
    used: bool


class Span(Result):
    """A stretch of the query's text, counted from 1 in code points."""

    line: int
    column: int
    length: int


class Caution(Result, omit_defaults=True):
    """A warning."""

    code: str
    message: str
    span: Span | None = None


class Page(Result):
    query_hash: str
    as_of_seq: int | None
    watermarks: list[Watermark] | None
    rows: list[Json]
    next_cursor: str | None
    warnings: list[Caution]


class Explanation(Result):
    plan: Json
    sessionql: str
    shape: str
    query_hash: str
    bound: Json
    cost: Json
    source: Json
    stages: list[Json]
    warnings: list[Caution] = []


class Query(Result):
    sessionql: str


class Subscription(Result):
    name: str
    principal: str
    origin: str
    query: Query
    parameters: Json
    secret_parameters: list[str]
    """Their names."""
    start: str
    sinks: list[str]
    alert: Json | None = None
    paused: bool = False
    paused_until: str | None = None
    warnings: list[Caution] = []
    """Only from `put_subscription`."""


class SubscriptionProgress(Result):
    name: str
    state: str
    lag_seconds: float | None
    deliveries: int | None
    state_entries: int | None
    sinks: list[Json] | None
    warnings: list[Caution] = []
    reason: str | None = None


class Progress(Result):
    subscriptions: list[SubscriptionProgress]


class Subscriptions(Result):
    subscriptions: list[Subscription]


class ParkedDelivery(Result):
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


class Parked(Result):
    total: int
    parked: list[ParkedDelivery]


class Count(Result):
    count: int


class Rejection(Result):
    place: str
    cause: str


class Appended(Result):
    records: int
    events: int
    duplicates: int
    skipped: int
    rejected: int
    rejections: list[Rejection] = []


class Seeded(Result):
    seeded: int
    known: int
    deleted: int
    rejections: list[Rejection]


class Capabilities(Result):
    api_version: str
    version: str
    ir_version: str
    asp: dict[str, str]
    host: str
    principal: str
    sources: list[str]
    stages: list[str]
    functions: list[str]
    aggregates: list[str]
    indexes: list[str]
    embeddings: bool
    sinks: list[str]
    limits: dict[str, int]
    """Durations are in milliseconds."""
    reviews: list[str] = field(default_factory=list)
    """The namespaces whose insights this principal may review."""
