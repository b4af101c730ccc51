"""Track the lanes of one shard that are waiting to retry a sink."""

import time
from typing import NamedTuple

from tailwatch.agents.sinks.retries import Backoff, Retries
from tailwatch.runtime.clock import wall_clock
from tailwatch.runtime.scheduler import Principal
from tailwatch.tables.shards.shard_store import ShardStore
from tailwatch.tables.shards.sink_ledger import Failing, Lane


class Flow(NamedTuple):
    """A lane's new messages, or its repeats. They back off apart, so that a bad repeat blocks nothing new."""

    lane: Lane
    is_repeat: bool


class Backoffs:
    """The backoff of each failing flow. Those of new messages are stored, and so outlast a restart."""

    def __init__(self, sink: str, store: ShardStore, retries: Retries) -> None:
        self.of: dict[Principal, dict[Flow, Backoff]] = {}
        self._stored = store.ledger.failing
        for lane in self._stored.lanes(sink):
            stored, owed = self._stored.get(lane), store.first_owed(lane)
            if stored and lane.lineage:
                principal = owed.principal if owed else store.ledger.principal_of(lane)
                self.of.setdefault(principal, {})[Flow(lane, False)] = retries.recall_lane(stored)

    def attempts(self, principal: Principal, flow: Flow) -> int:
        backoff = self.of.get(principal, {}).get(flow)
        return backoff.attempts if backoff else 0

    def note(self, principal: Principal, flow: Flow, backoff: Backoff, cause: str) -> None:
        self.of.setdefault(principal, {})[flow] = backoff
        if not flow.is_repeat:
            now, before = wall_clock(), self._stored.get(flow.lane)
            not_before = now + int((backoff.not_before - time.monotonic()) * 1000)
            failing = Failing(before.since if before else now, backoff.attempts, not_before, cause)
            self._stored.put(flow.lane, b"", failing)

    def end(self, principal: Principal, flow: Flow) -> bool:
        """End the flow's backoff, and return whether it had one."""
        flows = self.of.get(principal)
        if not flows or flows.pop(flow, None) is None:
            return False
        if not flows:
            del self.of[principal]
        if not flow.is_repeat:
            self._stored.put(flow.lane, b"", None)
        return True

    def end_all(self) -> None:
        for principal, flows in list(self.of.items()):
            for flow in list(flows):
                self.end(principal, flow)
