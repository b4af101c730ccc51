"""The retained log, as the core reads it."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Protocol

from tailwatch.pipeline.access.grants import Grants
from tailwatch.pipeline.log.entries import Definition, Entry, Event, Head, Resource
from tailwatch.pipeline.log.revisions import Insights

INSIGHTS = "\0insights"
"""Stands for the insight stream among the workspaces that `read_in` is asked for."""


class Log(Protocol):
    """A position is the global_seq of the last entry that was read."""

    @property
    def head(self) -> Head: ...

    @property
    def floor(self) -> int:
        """The earliest position that can be read from."""

    @property
    def earliest(self) -> int:
        """Where "earliest" begins. The floor follows it later, so that a reader who starts here gets away."""

    @property
    def definitions(self) -> Mapping[str, Definition]:
        """The durable subscriptions as of the head, by key."""

    @property
    def insights(self) -> Insights: ...

    def events_named(self, event_id: str, grants: Grants) -> Iterator[Event]:
        """The retained events with this id that the grants allow: Kessel's, then sessions', newest first."""

    def events_at(self, global_seqs: Iterable[int]) -> Iterator[Event]:
        """Those of these entries that are events, and are still retained."""

    def knows(self, key: bytes) -> bool:
        """Whether a resource is live, or a retained event tells of it."""

    def entry(self, global_seq: int) -> Entry:
        """One that is retained."""

    def read(self, position: int) -> Sequence[Entry]:
        """Some of the entries that follow. There are none only at the head."""

    def read_in(self, position: int, goal: int, workspaces: Collection[str] | None) -> Sequence[Entry]:
        """Like `read`, up to `goal`, but it may leave out entries that concern none of these workspaces.

        It is bounded in work and bytes. The last entry says how far it read, and is a tick if it stands for
        one that was left out.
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


def places_to_read(source: str, grants: Grants) -> Collection[str] | None:
    return (INSIGHTS,) if source == "insights" else None if grants.everything else grants.workspaces
