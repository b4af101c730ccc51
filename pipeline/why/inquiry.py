"""One question's access to the log: its grants, its moment, its temporary state, and the resource."""

from collections.abc import Generator, Iterable, Iterator
from itertools import count
from typing import NamedTuple, Protocol, TypeVar

from tailwatch.pipeline.access.grants import Grants
from tailwatch.pipeline.ad_hoc.feed import expired
from tailwatch.pipeline.ad_hoc.moments import Moment
from tailwatch.pipeline.basics.state import Space, State, space_in
from tailwatch.pipeline.language.programs.program import Program
from tailwatch.pipeline.log.entries import KESSEL, SESSIONS, Event, Origin, Resource
from tailwatch.pipeline.log.reading import Log
from tailwatch.pipeline.subscriptions.allowance import Stopwatch
from tailwatch.pipeline.subscriptions.subscription import as_seen_by
from tailwatch.pipeline.why.findings import ExplainedResource
from tailwatch.pipeline.why.terms import Terms

T = TypeVar("T")
Steps = Generator[None, None, T]
_EVENTS_A_SEARCH = 64
_BUILT_IN: dict[Origin, str] = {KESSEL: "kessel", SESSIONS: "sessions"}


class IndexedLog(Log, Protocol):
    """A log that can find one resource without touching anything that the grants hide."""

    def global_seqs_of(self, keys: Iterable[bytes], position: int, count: int, grants: Grants) -> list[int]:
        """Find up to `count` visible, retained events of these resources, from `position` backwards."""

    def visible_resource(self, key: bytes, grants: Grants) -> Resource | None:
        """Return a resource as it is now, if the grants allow it."""


class Found(NamedTuple):
    """A resource at the moment that is asked about."""

    resource: Resource
    """Its state then, or its last state if it had been deleted."""
    deletion: Event | None

    def described(self, terms: Terms) -> ExplainedResource:
        resource = self.resource
        return ExplainedResource(
            id=resource.id,
            type=None if terms.guards(("type",)) else resource.type,
            workspace_id=None if terms.guards(("workspace_id",)) else resource.workspace_id,
            origin=_BUILT_IN.get(resource.origin, str(resource.origin)),
            deleted=self.deletion is not None,
        )


class Inquiry:
    """What all the replays of one question share."""

    def __init__(
        self,
        log: IndexedLog,
        grants: Grants,
        moment: Moment,
        state: State,
        prefix: bytes,
        stopwatch: Stopwatch = float,
    ) -> None:
        self.log, self.grants, self.moment, self.state, self.stopwatch = log, grants, moment, state, stopwatch
        self._prefix, self._numbers = prefix, count()

    def new_prefix(self) -> bytes:
        return self._prefix + next(self._numbers).to_bytes(4)

    def new_space(self, program: Program) -> Space:
        space = space_in(self.state, self.new_prefix(), program.limits.state_entries)
        space.weight_limit = program.limits.state_bytes
        return space

    def check_retained(self, position: int) -> None:
        if position < self.log.floor:
            raise expired()

    def find(self, key: bytes) -> Steps[Found | None]:
        """Find a resource that was live or deleted at the moment. One that had moved away is hidden."""
        if live := (yield from self.state_at(key, self.moment.position)):
            return Found(live, None)
        last = next(self.events_back(key, self.moment.position), None)
        return Found(last.resource, last) if last and last.operation == "deleted" else None

    def state_at(self, key: bytes, position: int) -> Steps[Resource | None]:
        if position == self.log.head.global_seq:
            return self.log.visible_resource(key, self.grants)
        start: bytes | None = key
        while start is not None and start <= key:
            self.check_retained(position)
            page, start = self.log.snapshot(position, start, self.grants)
            if page:
                return page[0] if page[0].key() == key else None
            yield
        return None

    def events_back(self, key: bytes, position: int) -> Iterator[Event]:
        """A resource's visible events from a position backwards, as the grants show them."""
        while global_seqs := self.log.global_seqs_of([key], position, _EVENTS_A_SEARCH, self.grants):
            for global_seq in global_seqs:  # one at a time, since the caller may pause between two
                for event in self.log.events_at([global_seq]):
                    if seen := as_seen_by(self.grants, event):
                        yield seen
            position = global_seqs[-1] - 1
