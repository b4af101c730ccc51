"""The bodies of requests and answers. The OpenAPI document is made from these."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from tailwatch.config.alerts import AlertSettings
from tailwatch.config.kinds import Duration
from tailwatch.pipeline.basics.errors import Code
from tailwatch.pipeline.output.deliveries import Kind

API_VERSION = "query.usl.dev/v1"
Json = dict[str, Any]
Cursor = Annotated[str, Field(description="Opaque, encrypted and authenticated.")]
_START = 'Where to begin: "earliest", "now", or an RFC 3339 timestamp.'


class Body(BaseModel):
    model_config = ConfigDict(
        extra="forbid", strict=True, alias_generator=to_camel, use_attribute_docstrings=True, defer_build=True
    )


class Query(Body):
    """Exactly one of the two."""

    sessionql: str | None = Field(default=None, examples=['from events | where event.operation = "deleted"'])
    plan: Json | None = None


class Freshness(Body):
    kind: Literal["indexed", "wait"]
    timeout_ms: Annotated[int, Field(ge=0, le=60_000)] = 5000
    """How long `wait` may wait for this worker to have all that was in the log when the request came."""


class Asking(Body):
    api_version: str = Field(API_VERSION, examples=[API_VERSION])
    query: Query | str | None = None
    plan: Json | None = None
    """In place of `query`."""
    parameters: Json = Field(default_factory=dict)
    secret_parameters: Json = Field(default_factory=dict)
    """Bound like `parameters`, but never shown, logged or stored in plain text."""
    freshness: Freshness | None = None


class SubscribeRequest(Asking):
    start: str = Field("earliest", description=_START)
    cursor: Cursor | None = None
    include_time: bool = False
    """Give each delivery a `time`."""


class PageRequest(Body):
    size: Annotated[int, Field(ge=1)] = 100
    cursor: Cursor | None = None


class QueryRequest(Asking):
    page: PageRequest | None = None
    include_explain: bool = False


class ExplainRequest(QueryRequest):
    mode: Literal["subscription", "batch"] | None = None
    """`batch` for a one-off query. By default a plan's own mode, else `subscription`."""


class SubscriptionRequest(Asking):
    start: str = Field("now", description=_START)
    sinks: list[str] = Field(default_factory=list)
    alert: AlertSettings | None = None


class PauseRequest(Body):
    duration: Duration | None = Field(None, alias="for", examples=["2h"])
    """Without it, the pause lasts until it is ended."""


class Span(Body):
    line: int
    column: int
    length: int


class Fault(Body):
    code: Code
    message: str
    retryable: bool
    span: Span | None = None
    cursor: Cursor | None = None
    """With cursor_expired, the earliest position. After a change of grants, the present one."""


class Error(Body):
    error: Fault


class Delivery(Body):
    """The data of a `delivery` event."""

    delivery_id: str
    seq: int
    global_seq: int | None
    phase: Literal["replay", "live"]
    kind: Kind
    cursor: Cursor
    row: Json | None = None
    rows: list[Json] | None = None
    key: str | list[Any] | None = None
    code: str | None = None
    message: str | None = None
    subscription: str | None = None
    time: str | None = None
    """With `includeTime`: the log's clock at its event, or its deadline. A snapshot's rows have none."""


class Watermark(Body):
    index: str
    generation: str
    built_through_seq: int
    used: bool


class QueryWarning(Body):
    code: str
    message: str
    span: Span | None = None


class Explanation(Body):
    api_version: str
    plan: Json
    sessionql: str
    shape: str
    query_hash: str
    bound: Json
    cost: Json
    source: Json
    stages: list[Json]
    warnings: list[QueryWarning] | None = None
    """Only if there are any."""


class QueryResult(Body):
    api_version: str
    query_hash: str
    as_of_seq: int | None
    """Null, like `watermarks`, unless the principal sees everything."""
    watermarks: list[Watermark] | None
    rows: list[Json]
    next_cursor: Cursor | None
    warnings: list[QueryWarning]
    explain: Explanation | None = None


class Subscription(Body):
    name: str
    principal: str
    origin: Literal["api", "configuration"]
    query: Query
    parameters: Json
    secret_parameters: list[str]
    """Their names."""
    start: str
    sinks: list[str]
    alert: AlertSettings | None
    paused: bool
    paused_until: str | None
    warnings: list[QueryWarning] | None = None
    """Only in the answer to a PUT, and only if there are any."""


class Subscriptions(Body):
    subscriptions: list[Subscription]


class Rejection(Body):
    place: str
    cause: str


class Appended(Body):
    records: int
    events: int
    duplicates: int
    skipped: int
    rejected: int
    rejections: list[Rejection] | None = None
    """The first hundred, if there were any."""


class Capabilities(Body):
    api_version: str
    version: str
    ir_version: str
    asp: dict[str, str]
    host: Literal["worker", "serve"]
    principal: str
    sources: list[str]
    stages: list[str]
    functions: list[str]
    aggregates: list[str]
    indexes: list[str]
    embeddings: bool
    sinks: list[str]
    """Those that this principal may use."""
    reviews: list[str]
    """The namespaces whose insights this principal may review; `*` is all."""
    limits: dict[str, int]
    """Durations are in milliseconds."""


class Status(Body):
    status: str
