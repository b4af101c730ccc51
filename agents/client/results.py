"""What the server answers. Fields that a later release adds are ignored."""

from typing import Any

from msgspec import Struct

Json = dict[str, Any]


class Result(Struct, rename="camel"):
    pass


class Watermark(Result):
    index: str
    generation: str
    built_through_seq: int
    used: bool


class Caution(Result):
    code: str
    message: str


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
    source: Json
    stages: list[Json]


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


class Subscriptions(Result):
    subscriptions: list[Subscription]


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
