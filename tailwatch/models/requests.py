"""The bodies of requests. Those that hold settings, such as an `alert`, are defined with their routes."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from tailwatch.models.base import API_VERSION, Json
from tailwatch.models.insights import MAX_STATEMENT, Word

MOST_LETTERS = 1000
Cursor = Annotated[str, Field(description="A cursor from an earlier answer. It is opaque.")]
Start = Annotated[str, Field(description='Where to begin: "earliest", "now", or an RFC 3339 timestamp.')]
AsOf = Annotated[
    str, Field(description="An RFC 3339 timestamp within retention. The default is the present.")
]
Id = Annotated[str, Field(min_length=1)]
LetterId = Annotated[int, Field(ge=0, lt=2**62)]
LetterIds = Annotated[list[LetterId], Field(max_length=MOST_LETTERS)]


class Body(BaseModel):
    """A JSON object with keys in camel case. An unknown key or a value of another type is refused."""

    model_config = ConfigDict(
        extra="forbid", strict=True, alias_generator=to_camel, use_attribute_docstrings=True, defer_build=True
    )


class Query(Body):
    """A query, either as SessionQL or as a JSON plan."""

    sessionql: str | None = Field(default=None, examples=['from events | where event.operation = "deleted"'])
    plan: Json | None = None


class Freshness(Body):
    """Whether the worker first waits until it has all that was in the log when the request came."""

    kind: Literal["indexed", "wait"]
    timeout_ms: Annotated[int, Field(ge=0, le=60_000)] = 5000
    """The longest that `wait` may take."""


class WithQuery(Body):
    """The keys of every request that holds a query."""

    api_version: str = Field(API_VERSION, examples=[API_VERSION])
    query: Query | str | None = None
    plan: Json | None = None
    """A JSON plan, in place of `query`."""
    parameters: Json = Field(default_factory=dict)
    secret_parameters: Json = Field(default_factory=dict)
    """These are bound like `parameters`, but never shown, logged or stored in plain text."""
    freshness: Freshness | None = None


class SubscribeRequest(WithQuery):
    """Opens an ad-hoc subscription, or resumes one after its `cursor`."""

    start: Start = "earliest"
    cursor: Cursor | None = None
    include_time: bool = False
    """Whether to give each delivery a `time`."""


class PageRequest(Body):
    """The size of a page, and for any page but the first, the `nextCursor` of the one before."""

    size: Annotated[int, Field(ge=1)] = 100
    cursor: Cursor | None = None


class QueryRequest(WithQuery):
    """Asks for one page of a one-off query."""

    page: PageRequest | None = None
    include_explain: bool = False
    as_of: AsOf | None = None


class ExplainRequest(QueryRequest):
    """Asks for a query's plan, without running it."""

    mode: Literal["subscription", "batch"] | None = None
    """`batch` explains a one-off query. The default is a plan's own mode, or else `subscription`."""


class HistoryRequest(Body):
    """Asks for a resource, and one page of its events."""

    id: Id
    page: PageRequest | None = None
    freshness: Freshness | None = None


class WhyRequest(Body):
    """Asks why a subscription did or did not fire for a resource."""

    id: Id
    """The resource's id."""
    as_of: AsOf | None = None


class WantedMatch(Body):
    """The event of a session at which to resume."""

    event_id: Id


class ResumeRequest(Body):
    """Asks what can be done with an agent's session."""

    api_version: str = Field(API_VERSION, examples=[API_VERSION])
    session_id: Id
    match: WantedMatch | None = None
    freshness: Freshness | None = None


class TransitionRequest(Body):
    """Changes an insight's status, provided that `expectedRevision` is still its latest revision."""

    status: Word
    expected_revision: Annotated[int, Field(ge=0, le=2**31)]
    reason: Annotated[str, Field(max_length=MAX_STATEMENT)] | None = None


class ParkedChoice(Body):
    """Chooses parked deliveries. A key that is left out does not narrow the choice."""

    sink: str | None = None
    subscription: str | None = None
    delivery_ids: list[str] | None = None


class Target(Body):
    """Names anyone's durable subscription."""

    name: str = Field(max_length=128)
    principal: str | None = Field(default=None, max_length=1024)
    """This is needed only if several principals have a subscription of this name."""


class TargetAndReason(Target):
    """Names anyone's durable subscription, with a reason that its owner is told."""

    reason: str | None = None


class DeadLetterSearch(Body):
    """Asks for one page of the dead letters that pass every filter that is given."""

    ids: LetterIds | None = None
    topic: str | None = None
    partition: int | None = None
    cause: str | None = None
    """Text that the cause must contain, in upper or lower case."""
    since: str | None = None
    """Only letters that were rejected at or after this RFC 3339 time."""
    until: str | None = None
    """Only letters that were rejected before this time."""
    start: LetterId = 0
    """The `next` of the page before."""
    limit: Annotated[int, Field(ge=1, le=MOST_LETTERS)] = 100
    records: bool = False
    """Whether to give each letter's `record`."""


class ResubmitRequest(Body):
    """Gives dead letters to the sequencer again."""

    ids: LetterIds
    force: bool = False
    """Whether to accept even a record that is `superseded` or `too_old`."""
