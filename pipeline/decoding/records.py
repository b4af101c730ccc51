"""The input and output of decoding: a record, and a report or an error."""

from collections.abc import Sequence
from typing import Protocol

from msgspec import DecodeError, Struct, ValidationError

from tailwatch.pipeline.log.entries import Operation, Resource, Session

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


class Report(Struct, gc=False):
    """One change, as its record describes it. In `resource`, None means "not reported"."""

    event_id: str
    type: str | None
    operation: Operation
    time: int
    resource: Resource
    session: Session | None = None
    clears_workspace: bool = False
    """Kessel reports an empty workspace for a resource that no longer has one."""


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


def excerpt(text: str) -> str:
    """Shorten and escape a record's text, so that an error message can quote it."""
    return repr(text if len(text) <= 80 else text[:80] + "...")
