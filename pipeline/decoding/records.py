"""The input and output of decoding: a record, and a report or an error."""

from collections.abc import Sequence
from typing import Protocol

from msgspec import DecodeError, Struct, ValidationError

from tailwatch.pipeline.log.entries import LastDelete, Operation, Resource, Session

MAX_RECORD_BYTES = 8 * 1024 * 1024
MAX_NESTING = 100

Headers = Sequence[tuple[str, bytes | None]]


class Record(Protocol):
    """A record of a source. The names are aiokafka's, so its records can be used without a copy."""

    @property
    def value(self) -> bytes | None: ...
    @property
    def key(self) -> bytes | None: ...
    @property
    def headers(self) -> Headers: ...
    @property
    def timestamp(self) -> int | None: ...
    @property
    def topic(self) -> str | None: ...
    @property
    def partition(self) -> int | None: ...
    @property
    def offset(self) -> int | None: ...


class PlainRecord(Struct, gc=False):
    """A record that did not come from a broker."""

    value: bytes | None
    key: bytes | None = None
    headers: Headers = ()
    timestamp: int | None = None
    topic: str | None = None
    partition: int | None = None
    offset: int | None = None
    place: str = ""
    """Where a person would look for it, such as `events.jsonl:12`."""
    fault: str | None = None
    """Why a file's reader could not parse this record. Decoding rejects it with this cause."""


class Known(Protocol):
    """What a report may ask of the sequencer."""

    last_deletes: dict[str, LastDelete]

    @property
    def now(self) -> int: ...

    def state_of(self, key: bytes) -> Resource | None: ...

    def last_state_of(self, key: bytes) -> Resource | None:
        """The state of a resource that is live, or that was deleted a moment ago."""

    def place_seen(self, report: "Report") -> bytes | None:
        """The place of the event that has the report's event id, if that is remembered."""


class Report(Struct, gc=False):
    """One change, as its record describes it. Each source has a subclass, with its rules for the state."""

    event_id: str
    """If it is empty, the record cannot be recognised again, and the sequencer makes up an id."""
    type: str | None
    operation: Operation
    time: int
    resource: Resource
    session: Session | None = None
    seeded: bool = False
    truncates: bool = False
    """Whether it deletes all of its source's resources."""

    def settle(self, known: Known) -> bool:
        """Complete or check the report, before duplicates are dropped.

        Return False to skip the record, or raise UnreadableError to reject it.
        """
        return True

    def prepared(self, record: Record) -> Record | None:
        """Return it as a `Prepared` record, unless the sequencer's state decides what it means.

        The report must have been decoded without the record's timestamp.
        """
        return None

    def displaced(self) -> Resource | None:
        """A stored resource that goes when this one comes, because it is the same thing under its old id."""
        return None

    def apply_to(self, previous: Resource | None) -> None:
        """Make `resource`, `operation` and `type` those of the event, given the stored state."""
        raise NotImplementedError


class UnreadableError(Exception):
    """The record cannot be read safely. The message is its cause."""


JSON_ERRORS = (DecodeError, UnicodeError, RecursionError)


def unreadable(error: Exception) -> UnreadableError:
    """Turn one of `JSON_ERRORS` into the cause of a rejection."""
    if isinstance(error, ValidationError):
        return UnreadableError(f"a field cannot be read: {str(error)[:300]}")
    if isinstance(error, RecursionError):
        return UnreadableError(f"the value nests deeper than {MAX_NESTING} levels")
    return UnreadableError(f"broken JSON: {error}")


def without_timestamp(record: Record) -> PlainRecord:
    """A copy whose report has the time that the value states, and no other."""
    bare = PlainRecord(
        record.value, record.key, record.headers, None, record.topic, record.partition, record.offset
    )
    if type(record) is PlainRecord:
        bare.fault = record.fault
    return bare


def check_record(record: Record) -> None:
    """Reject a record that no source could read."""
    if type(record) is PlainRecord and record.fault:
        raise UnreadableError(record.fault)
    if record.value and len(record.value) > MAX_RECORD_BYTES:
        raise UnreadableError(f"the value has {len(record.value):,} bytes; the limit is 8 MiB")


def excerpt(text: str) -> str:
    """Shorten and escape a record's text, so that an error message can quote it."""
    return repr(text if len(text) <= 80 else text[:80] + "...")
