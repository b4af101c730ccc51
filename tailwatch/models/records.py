"""The answers of the routes that take records, and of those for dead letters."""

from typing import Annotated

from tailwatch.models.base import Payload, one_of
from tailwatch.pipeline.sequencing.resubmission import Outcome


class Rejection(Payload):
    """Where a rejected record is in the request's body, and why it was rejected."""

    place: str
    cause: str


class Appended(Payload, omit_defaults=True):
    """What became of the records that were appended."""

    records: int
    events: int
    duplicates: int
    skipped: int
    rejected: int
    rejections: list[Rejection] = []
    """The first hundred rejections."""


class Seeded(Payload):
    """What became of the resources of an export."""

    seeded: int
    known: int
    """How many the log already knew, alive or deleted. They are left as they are."""
    deleted: int
    """How many the export itself marks as deleted."""
    rejections: list[Rejection]


class StoredResources(Payload):
    """One page of the ids of Kessel's live resources. Any page may be empty."""

    position: int
    """The end of the log when the page was begun."""
    ids: list[str]
    next: str | None
    """Send this as `start` to get the next page. It is null on the last page."""


class Change(Payload):
    """What reconciling does to one resource, with its new type and workspace, or else its last ones."""

    id: str
    action: Annotated[str, one_of("add", "correct", "delete")]
    type: str | None
    workspace_id: str | None


class Reconciled(Payload):
    """How an export changes the stored resources, or would change them."""

    changes: list[Change]
    same: int
    """How many agree with the export already."""
    newer: int
    """How many differ, but are left alone because the log knows something newer than the export."""
    rejections: list[Rejection]


class DeadLetter(Payload, omit_defaults=True):
    """A record that was rejected, with the cause."""

    id: int
    rejected_at: str
    cause: str
    place: str
    """Either `topic:partition:offset`, or a file and a line."""
    size: int
    truncated: bool
    """Whether the record was cut short. With `records`, only if its source no longer has it whole."""
    gap: bool
    """Whether the letter stands for records that Kafka removed before they were read."""
    record: bytes | None = None
    """The record as a line of a kcat dump. In JSON it is in base64."""


class DeadLetterPage(Payload):
    """One page of dead letters, oldest first. Any page may be empty."""

    letters: list[DeadLetter]
    next: int | None
    """Send this as `start` to get the next page. It is null on the last page."""


class Resubmitted(Payload):
    """What became of each resubmitted record, in the order of the ids' values or of the lines."""

    outcomes: list[Outcome]
