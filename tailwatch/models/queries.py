"""The answers of the routes that explain, run and stream queries."""

from tailwatch.models.base import Json, Payload
from tailwatch.pipeline.output.deliveries import Delivery


class Span(Payload):
    """A stretch of the query's text, counted from 1 in code points."""

    line: int
    column: int
    length: int


class ApiWarning(Payload, omit_defaults=True):
    """A warning about a query that was accepted, but may not do what its author meant."""

    code: str
    message: str
    span: Span | None = None


class Explanation(Payload, omit_defaults=True):
    """A query's plan, its shape, and the bound on its state."""

    api_version: str
    plan: Json
    sessionql: str
    shape: str
    query_hash: str
    bound: Json
    cost: Json
    source: Json
    stages: list[Json]
    warnings: list[ApiWarning] = []


class Watermark(Payload):
    """How much of the log an index holds, and whether the query used that index."""

    index: str
    generation: str
    built_through_seq: int
    used: bool


class Page(Payload, omit_defaults=True):
    """One page of a one-off query's rows."""

    api_version: str
    query_hash: str
    as_of_seq: int | None
    """The snapshot of all pages. It is null, like `watermarks`, unless the principal sees everything."""
    watermarks: list[Watermark] | None
    rows: list[Json]
    next_cursor: str | None
    """Send this as `page.cursor` to get the next page. It is null on the last page."""
    warnings: list[ApiWarning]
    explain: Explanation | None = None
    """Present if the request had `includeExplain`."""
    as_of: str | None = None
    """Present if the request had `asOf`: that time, or the log's clock if it had not got there yet."""


class TimedDelivery(Delivery):
    """A delivery of a stream with `includeTime`."""

    time: str | None = None
    """When it was stored or, in an ad-hoc stream, when it fell due. An ad-hoc view's snapshot has none."""


class ResourceHistory(Payload):
    """A resource, and one page of its events."""

    resource: Json | None
    """The resource as it is now, or null if it is deleted, unknown or hidden."""
    events: list[Json]
    """The rows that `from events` would give, newest first."""
    next_cursor: str | None


class CaughtUp(Payload, omit_defaults=True, kw_only=True):
    """The event of a stream that marks the end of its replay."""

    watermark: int | None
    """The log's end when the stream was opened. It is null unless the principal sees everything."""
    warnings: list[ApiWarning] = []
    cursor: str


class Keepalive(Payload):
    """The event that a stream sends at a fixed period. Its cursor moves on even while nothing matches."""

    cursor: str


class LanguageField(Payload):
    """A field that a query can name."""

    path: str
    type: str
    open: bool
    """Whether a query may also name any path below this one."""


class Language(Payload):
    """The vocabulary of the query language, for editors."""

    keywords: list[str]
    stages: list[str]
    functions: list[str]
    aggregates: list[str]
    sources: dict[str, list[LanguageField]]
    """The fields of each source that this principal may name."""
