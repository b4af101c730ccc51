"""What the insight routes take and give."""

from typing import Literal

from tailwatch.client.results import Json, Result

Status = Literal["proposed", "confirmed", "rejected", "superseded"]


class Subject(Result):
    type: str
    id: str


class SourceQuery(Result, omit_defaults=True):
    query_hash: str
    sessionql: str | None = None


class Skill(Result):
    name: str
    version: str


class Model(Result):
    provider: str
    model: str


class Producer(Result, omit_defaults=True):
    """`model` and `prompt_hash` go together. A deterministic producer leaves out both."""

    skill: Skill
    redaction_policy_hash: str
    model: Model | None = None
    prompt_hash: str | None = None


class Proposal(Result, kw_only=True):
    namespace: str
    kind: str
    subject: Subject
    statement: str
    confidence: float
    evidence_event_ids: list[str]
    source_query: SourceQuery
    producer: Producer
    depends_on: list[str] = []  # noqa: RUF012
    allow_insight_dependencies: bool = False


class Actor(Result):
    type: str
    id: str


class Insight(Result):
    """One revision. Once forgotten, its subject, statement and reason are None."""

    insight_version: str
    insight_id: str
    revision: int
    namespace: str
    kind: str
    subject: Subject | None
    statement: str | None
    confidence: float
    status: str
    reason: str | None
    evidence_event_ids: list[str]
    source_query: SourceQuery
    producer: Producer
    depends_on: list[str]
    supersedes: str | None
    actor: Actor
    global_seq: int | None
    created_at: str


class History(Result):
    revisions: list[Insight]


class ContextPage(Result):
    insights: list[Insight]
    next_cursor: str | None


class Exhibit(Result):
    event_id: str
    status: str
    """`available`, or `expired` once retention has removed the event."""
    event: Json | None


class Evidence(Result):
    evidence: list[Exhibit]
