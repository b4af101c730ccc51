"""The bodies of the insight routes."""

from typing import Annotated, Literal

from pydantic import Field

from tailwatch.agents.sinks.kinds.insight import MAX_NAME, MAX_STATEMENT
from tailwatch.models.subscriptions import Body, Cursor, Json

Word = Annotated[str, Field(min_length=1, max_length=MAX_NAME, pattern=r"\S")]
Text = Annotated[str, Field(min_length=1, max_length=MAX_STATEMENT, pattern=r"\S")]


class Subject(Body):
    type: Word
    id: Word


class SourceQuery(Body):
    query_hash: Word
    sessionql: Annotated[str, Field(max_length=65_536)] | None = None


class Skill(Body):
    name: Word
    version: Word


class Model(Body):
    provider: Word
    model: Word


class Producer(Body):
    """`model` and `promptHash` go together. A deterministic producer leaves out both."""

    skill: Skill
    model: Model | None = None
    prompt_hash: Word | None = None
    redaction_policy_hash: Word


class Proposal(Body):
    insight_version: str = "1.0"
    namespace: Word
    kind: Word
    subject: Subject
    statement: Text
    confidence: Annotated[float, Field(ge=0, le=1)]
    evidence_event_ids: Annotated[
        list[Annotated[str, Field(max_length=1024)]], Field(min_length=1, max_length=100)
    ]
    source_query: SourceQuery
    producer: Producer
    depends_on: Annotated[list[Word], Field(max_length=100)] = Field(default_factory=list)
    allow_insight_dependencies: bool = False
    """Must be true if `dependsOn` lists anything."""
    supersedes: Word | None = None


class TransitionRequest(Body):
    status: Word
    expected_revision: Annotated[int, Field(ge=0, le=2**31)]
    reason: Annotated[str, Field(max_length=MAX_STATEMENT)] | None = None


class Actor(Body):
    type: Literal["user", "agent", "system"]
    id: str


class Insight(Body):
    """One revision. Once forgotten, its statement, subject and reason are null."""

    insight_version: str
    insight_id: str
    revision: int
    namespace: str
    kind: str
    subject: Json | None
    statement: str | None
    confidence: float
    status: Literal["proposed", "confirmed", "rejected", "superseded", "forgotten"]
    reason: str | None
    evidence_event_ids: list[str]
    source_query: Json
    producer: Json
    depends_on: list[str]
    supersedes: str | None
    actor: Actor
    global_seq: int | None
    created_at: str


class History(Body):
    revisions: list[Insight]


class Context(Body):
    insights: list[Insight]
    """Newest first."""
    next_cursor: Cursor | None


class Exhibit(Body):
    event_id: str
    status: Literal["available", "expired"]
    event: Json | None


class Evidence(Body):
    evidence: list[Exhibit]
