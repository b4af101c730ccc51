"""Walk periodically through one section of the ledger, to send its alerts again."""

import time
from collections.abc import Iterable
from typing import Any

from tailwatch.runtime.scheduler import Principal
from tailwatch.tables.shards.sink_ledger import Lane, Owned


class Round:
    """The progress of one such walk. Each lane has its own, so that a failing lane delays no other."""

    def __init__(self, section: Owned[Any], sink: str) -> None:
        self.left: dict[Principal, dict[Lane, bytes]] = {}
        """The name from which each lane continues, by principal."""
        self._section, self._sink = section, sink
        self._began_at = float("-inf")

    def begin_if_due(self, period: int | None) -> None:
        if period and time.monotonic() - self._began_at >= period / 1000:
            self.begin()

    def begin(self, principals: Iterable[Principal] | None = None) -> None:
        """Begin a round for these principals, or for all if None. An unfinished lane keeps its place."""
        lanes = self._section.lanes_by[self._sink]
        if principals is None:
            self._began_at = time.monotonic()
        for principal in lanes if principals is None else lanes.keys() & principals:
            self.left[principal] = dict.fromkeys(lanes[principal], b"") | self.left.get(principal, {})

    def begin_lane(self, principal: Principal, lane: Lane) -> None:
        self.left.setdefault(principal, {})[lane] = b""

    def take(self, principal: Principal, lane: Lane, most: int) -> list[tuple[bytes, Any]]:
        lanes = self.left[principal]
        page = self._section.page(lane, most, lanes.pop(lane))
        if len(page) == most:
            lanes[lane] = page[-1][0] + b"\0"
        elif not lanes:
            del self.left[principal]
        return page
