"""The retained log, as the core reads it."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Protocol

from tailwatch.pipeline.access.grants import Grants
from tailwatch.pipeline.log.entries import Definition, Entry, Event, Head, Resource
from tailwatch.pipeline.log.revisions import Insights

INSIGHTS = "\0insights"
"""A pseudo-workspace, with which a caller of `read_in` asks for the revisions of insights."""


class Log(Protocol):
    """Read access to the retained log. A position is the global_seq of the last entry that was read."""

    @property
    def head(self) -> Head: ...

    @property
    def floor(self) -> int:
        """The earliest position that can be read from."""

    @property
    def earliest(self) -> int:
        """The position at which a start from "earliest" begins.

        The floor follows it after a delay, so that retention does not overtake a reader who starts here.
        """

    @property
    def definitions(self) -> Mapping[str, Definition]:
        """The durable subscriptions as of the head, by key."""

    @property
    def insights(self) -> Insights: ...

    def events_named(self, event_id: str, grants: Grants) -> Iterator[Event]:
        """The retained events with this id that the grants allow: Kessel's, then others', newest first."""

    def events_at(self, global_seqs: Iterable[int]) -> Iterator[Event]:
        """Yield the entries with these numbers that are events and are still retained."""

    def events_of(self, key: bytes, position: int, count: int) -> list[Event]:
        """Up to `count` retained events of one resource, from a position backwards."""

    def knows(self, key: bytes) -> bool:
        """Whether the resource is live, or has a retained event."""

    def entry(self, global_seq: int) -> Entry:
        """Return one entry, which must still be retained."""

    def read(self, position: int) -> Sequence[Entry]:
        """Return some of the entries after a position. The result is empty only at the head."""

    def read_in(self, position: int, goal: int, workspaces: Collection[str] | None) -> Sequence[Entry]:
        """Like `read`, up to `goal`, but it may leave out entries that concern none of these workspaces.

        One call does a bounded amount of work. The last entry says how far it read. If that entry was left
        out, a tick with the same number and stamp takes its place.
        """

    def position_at(self, time: int) -> int:
        """The position just before the first retained entry stamped `time` or later."""

    def snapshot(
        self, position: int, start: bytes, grants: Grants
    ) -> tuple[Sequence[Resource], bytes | None]:
        """A page of the resources that were live at a position and that the grants allow, in key order.

        With it comes the start of the next page, or None after the last. Any key will do as a start.
        A page is bounded in work and bytes, so it may be empty although more follow.
        """


def clock_after(log: Log, position: int) -> int:
    """The clock from which a subscription that starts at this position counts."""
    return log.entry(position + 1).stamp if position < log.head.global_seq else log.head.clock


def workspaces_to_read(source: str, grants: Grants) -> Collection[str] | None:
    """The workspaces to give `Log.read_in` for a query's source, or None for all."""
    return (INSIGHTS,) if source == "insights" else None if grants.everything else grants.workspaces
