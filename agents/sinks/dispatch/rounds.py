"""A walk over all that one section of the ledger has for a sink, which is begun again now and then."""

import time
from collections.abc import Iterable
from typing import Any

from tailwatch.runtime.scheduler import Principal
from tailwatch.tables.shards.sink_ledger import Owned, Route


class Round:
    """Each route goes at its own pace, so that one which is failing keeps no other from its next round."""

    def __init__(self, section: Owned[Any], sink: str) -> None:
        self.left: dict[Principal, dict[Route, bytes]] = {}
        """Where each route goes on."""
        self._section, self._sink = section, sink
        self._began_at = float("-inf")

    def begin_if_due(self, period: int | None) -> None:
        if period and time.monotonic() - self._began_at >= period / 1000:
            self.begin()

    def begin(self, principals: Iterable[Principal] | None = None) -> None:
        """For these, or else for all. A route that has yet to end its last round goes on with that."""
        routes = self._section.routes_by[self._sink]
        if principals is None:
            self._began_at = time.monotonic()
        for principal in routes if principals is None else routes.keys() & principals:
            self.left[principal] = dict.fromkeys(routes[principal], b"") | self.left.get(principal, {})

    def begin_route(self, principal: Principal, route: Route) -> None:
        self.left.setdefault(principal, {})[route] = b""

    def take(self, principal: Principal, route: Route, most: int) -> list[tuple[bytes, Any]]:
        routes = self.left[principal]
        page = self._section.page(route, most, routes.pop(route))
        if len(page) == most:
            routes[route] = page[-1][0] + b"\0"
        elif not routes:
            del self.left[principal]
        return page
