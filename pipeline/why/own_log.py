"""The log as it would be if it held only one resource.

A plain view without lookups treats each resource by itself. So it can be replayed on that resource's events
alone, which an index gives, and the size of the log does not matter.
"""

from bisect import bisect_right
from collections.abc import Collection, Iterator, Sequence
from operator import neg
from typing import Any

from tailwatch.pipeline.access.grants import Grants
from tailwatch.pipeline.log.entries import Entry, Resource, Tick
from tailwatch.pipeline.subscriptions.subscription import as_seen_by
from tailwatch.pipeline.subscriptions.warm_up import clock_at
from tailwatch.pipeline.why.inquiry import Inquiry

_READ_AT_ONCE = 16


class OwnLog:
    """It has the resource's events since it last came into sight, as far as `reach_back` has found them.

    Nothing earlier matters, since a resource that is deleted or hidden leaves a plain view at once.
    """

    def __init__(self, inquiry: Inquiry, key: bytes, last_state: Resource | None) -> None:
        self._inquiry, self._log, self._last_state = inquiry, inquiry.log, last_state
        self._earlier = inquiry.events_back(key, inquiry.moment.position)
        self._newest_first: list[int] = []
        self._reached: int | None = None
        self._is_whole = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._log, name)

    @property
    def events_found(self) -> int:
        return len(self._newest_first)

    def reach_back(self, time: int) -> Iterator[None]:
        """Find all the events that are stamped `time` or later."""
        while not self._is_whole and (self._reached is None or self._reached >= time):
            if event := next(self._earlier, None):
                self._newest_first.append(event.global_seq)
                self._reached = event.stamp
            self._is_whole = event is None or event.previous is None
            yield

    def snapshot(self, position: int, start: bytes, grants: Grants) -> tuple[Sequence[Resource], None]:
        following = next(self._log.events_at(self._after(position)[:1]), None)
        seen = following and as_seen_by(grants, following)
        resource = seen.previous if seen else self._last_state
        return [resource] if resource and resource.key() >= start else [], None

    def read_in(self, position: int, goal: int, workspaces: Collection[str] | None) -> Sequence[Entry]:
        self._inquiry.check_retained(position)
        if global_seqs := [each for each in self._after(position) if each <= goal]:
            return list(self._log.events_at(global_seqs))
        return [Tick(goal, clock_at(self._log, goal))]

    def _after(self, position: int) -> list[int]:
        later = bisect_right(self._newest_first, -position - 1, key=neg)
        return self._newest_first[max(later - _READ_AT_ONCE, 0) : later][::-1]
