"""What goes into decoding, and what comes out."""

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct

from tailwatch.pipeline.log.entries import Operation, Resource, Session

MAX_RECORD_BYTES = 8 * 1024 * 1024
MAX_NESTING = 100

Headers = Sequence[tuple[str, bytes | None]]


class Record(Protocol):
    """The names are aiokafka's, so that its records are read without a copy."""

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
    """Set by a reader that could not make a record of the text; decoding rejects it with this cause."""


class Report(Struct, gc=False):
    """One change as its record tells it. In `resource`, None means "not reported"."""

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


def excerpt(text: str) -> str:
    """A record's own text, made short and inert enough to quote in a cause."""
    return repr(text if len(text) <= 80 else text[:80] + "...")
