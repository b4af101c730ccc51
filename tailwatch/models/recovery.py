"""The bodies of the dead-letter routes."""

from typing import Annotated

from pydantic import Field

from tailwatch.models.subscriptions import Body
from tailwatch.pipeline.sequencing.resubmission import Verdict

MOST_AT_ONCE = 1000
LetterId = Annotated[int, Field(ge=0, lt=2**62)]
LetterIds = Annotated[list[LetterId], Field(max_length=MOST_AT_ONCE)]


class DeadLetterSearch(Body):
    """A letter must pass every filter that is given."""

    ids: LetterIds | None = None
    topic: str | None = None
    partition: int | None = None
    cause: str | None = None
    """A part of the cause, in any case."""
    since: str | None = None
    """Rejected at or after this RFC 3339 time."""
    until: str | None = None
    """Rejected before this time."""
    start: LetterId = 0
    """The `next` of the page before."""
    limit: Annotated[int, Field(ge=1, le=MOST_AT_ONCE)] = 100
    records: bool = False
    """Whether to give each letter's `record`."""


class DeadLetter(Body):
    id: int
    rejected_at: str
    cause: str
    place: str
    """`topic:partition:offset`, or a file and a line."""
    size: int
    truncated: bool
    """Whether it was cut short. With `records`, only if the source no longer has the whole either."""
    gap: bool
    """Whether it stands for records that Kafka removed before they were read."""
    record: str | None = None
    """A line of a kcat dump, in base64."""


class DeadLetters(Body):
    letters: list[DeadLetter]
    next: int | None
    """Null on the last page. A page before that may be empty."""


class ReplayRequest(Body):
    ids: LetterIds
    force: bool = False
    """Also replay what is `superseded` or `too_old`."""


class ReplayOutcome(Body):
    outcome: Verdict
    detail: str | None = None
    event_id: str | None = None
    letter: int | None = None
    place: str | None = None


class Replayed(Body):
    outcomes: list[ReplayOutcome]
    """One for each record, in the order of the ids' values or of the lines."""
