"""The routes of one shard that a sink is failing, and that wait for their retries."""

import time
from typing import NamedTuple

from tailwatch.agents.sinks.dispatch.retries import Retries, Setback
from tailwatch.runtime.clock import wall_clock
from tailwatch.runtime.scheduler import Principal
from tailwatch.tables.shards.shard_store import ShardStore
from tailwatch.tables.shards.sink_ledger import Failing, Route


class Flow(NamedTuple):
    """A route's new messages, or its repeats. A repeat that always fails must hold up nothing new."""

    route: Route
    is_repeat: bool


class Setbacks:
    """Those of new messages are stored, so that they outlast a restart."""

    def __init__(self, sink: str, store: ShardStore, retries: Retries) -> None:
        self.of: dict[Principal, dict[Flow, Setback]] = {}
        self._stored = store.ledger.failing
        for route in self._stored.routes(sink):
            stored, owed = self._stored.get(route), store.first_owed(route)
            if stored and route.lineage:
                principal = owed.principal if owed else store.ledger.principal_of(route)
                self.of.setdefault(principal, {})[Flow(route, False)] = retries.recall_route(stored)

    def attempts(self, principal: Principal, flow: Flow) -> int:
        setback = self.of.get(principal, {}).get(flow)
        return setback.attempts if setback else 0

    def note(self, principal: Principal, flow: Flow, setback: Setback, cause: str) -> None:
        self.of.setdefault(principal, {})[flow] = setback
        if not flow.is_repeat:
            now, before = wall_clock(), self._stored.get(flow.route)
            not_before = now + int((setback.not_before - time.monotonic()) * 1000)
            failing = Failing(before.since if before else now, setback.attempts, not_before, cause)
            self._stored.put(flow.route, b"", failing)

    def end(self, principal: Principal, flow: Flow) -> bool:
        """Returns whether there was one."""
        flows = self.of.get(principal)
        if not flows or flows.pop(flow, None) is None:
            return False
        if not flows:
            del self.of[principal]
        if not flow.is_repeat:
            self._stored.put(flow.route, b"", None)
        return True

    def end_all(self) -> None:
        for principal, flows in list(self.of.items()):
            for flow in list(flows):
                self.end(principal, flow)
