"""What the insight routes take and give."""

from typing import Annotated, Literal, get_args

from tailwatch.models.base import Json, Limits, Payload, one_of

MAX_NAME = 256
MAX_STATEMENT = 16_384
Status = Literal["proposed", "confirmed", "rejected", "superseded", "resolved"]
Word = Annotated[str, Limits(min_length=1, max_length=MAX_NAME, pattern=r"\S")]
EventId = Annotated[str, Limits(max_length=1024)]


class Subject(Payload):
    """The thing that an insight is about."""

    type: Word
    id: Word


class SourceQuery(Payload, omit_defaults=True):
    """The query that found an insight's evidence."""

    query_hash: Word
    sessionql: Annotated[str, Limits(max_length=65_536)] | None = None


class Skill(Payload):
    """The program or procedure that drew the conclusion."""

    name: Word
    version: Word


class Model(Payload):
    """The language model that a skill used."""

    provider: Word
    model: Word


class Producer(Payload, omit_defaults=True):
    """What made an insight. `model` and `promptHash` go together; a deterministic producer has neither."""

    skill: Skill
    redaction_policy_hash: Word
    model: Model | None = None
    prompt_hash: Word | None = None


class Proposal(Payload, kw_only=True):
    """A new insight, or with `supersedes`, a correction of an earlier one."""

    insight_version: str = "1.0"
    namespace: Word
    kind: Word
    subject: Subject
    statement: Annotated[str, Limits(min_length=1, max_length=MAX_STATEMENT, pattern=r"\S")]
    confidence: Annotated[float, Limits(ge=0, le=1)]
    evidence_event_ids: Annotated[list[EventId], Limits(min_length=1, max_length=100)]
    source_query: SourceQuery
    producer: Producer
    depends_on: Annotated[list[Word], Limits(max_length=100)] = []
    allow_insight_dependencies: bool = False
    """This must be true if `dependsOn` lists anything."""
    supersedes: Word | None = None


class Actor(Payload):
    """Who made a revision."""

    type: Annotated[str, one_of("user", "agent", "system")]
    id: str


class Insight(Payload):
    """One revision of an insight. Once that is forgotten, the subject, statement and reason are null."""

    insight_version: str
    insight_id: str
    revision: int
    namespace: str
    kind: str
    subject: Subject | None
    statement: str | None
    confidence: float
    status: Annotated[str, one_of(*get_args(Status), "forgotten")]
    reason: str | None
    evidence_event_ids: list[str]
    source_query: SourceQuery
    producer: Producer
    depends_on: list[str]
    supersedes: str | None
    actor: Actor
    global_seq: int | None
    created_at: str


class History(Payload):
    """Every revision of an insight, oldest first."""

    revisions: list[Insight]


class ContextPage(Payload):
    """One page of insights, each in its latest revision, newest first."""

    insights: list[Insight]
    next_cursor: str | None


class Exhibit(Payload):
    """One event that an insight cites. It is `expired`, and null, once retention has removed it."""

    event_id: str
    status: Annotated[str, one_of("available", "expired")]
    event: Json | None


class Evidence(Payload):
    """The events that an insight cites."""

    evidence: list[Exhibit]
