"""What the sequencer needs of a source, and the source that reads the two built-in formats.

The sequencer knows nothing of formats. It asks a record's `Source` for a `Report`, and the report says how it
changes the stored resource. A resource's `origin` keeps each source's resources and event ids apart.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator

from tailwatch.pipeline.decoding.decoder import SourceKind, decode, record_time
from tailwatch.pipeline.decoding.records import PlainRecord, Record, Report


class Source(ABC):
    """How the records of one topic are read."""

    kind: SourceKind | None = None
    """Which of the built-in formats the topic holds, if any."""

    @abstractmethod
    def decode(self, record: Record) -> Report | None:
        """Return the record's report, or None to skip it. Raise UnreadableError to reject it."""

    @abstractmethod
    def time_of(self, record: Record) -> int | None:
        """The time to which a record would move the clock: its timestamp, else the time that it states."""


class BuiltIn(Source):
    """Kessel's events, agent-session events, or a file that may hold either."""

    def __init__(self, kind: SourceKind = "either", workspace: str | None = None) -> None:
        """`workspace` is that of agent sessions that name none."""
        self.kind: SourceKind = kind
        self._workspace = workspace

    def decode(self, record: Record) -> Report | None:
        return decode(record, self.kind, self._workspace)

    def time_of(self, record: Record) -> int | None:
        return record_time(record)


def routed(records: Iterable[PlainRecord], route: str | None) -> Iterator[PlainRecord]:
    """Give each bare value the topic of a declared source, which then stays with it in a dead letter."""
    for record in records:
        if record.topic is None:
            record.topic = route
        yield record
