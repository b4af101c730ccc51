"""What a sink is told though no delivery says so: of alerts that were held back, and of those cut off."""

import logging
import time
from typing import TYPE_CHECKING

from msgspec.structs import replace

from agents.clock import wall_clock
from agents.host.node import Node
from agents.sinks.base import Sink
from agents.sinks.gate import Gate
from agents.sinks.recheck import still_allowed
from agents.sinks.wording import resolved
from pipeline.entries import Definition
from tables.sink_ledger import Edit, Queued, Route

if TYPE_CHECKING:
    from agents.host.shard_runner import ShardRunner

PERIOD_SECONDS = 0.5
_PAGE = 500
_SWEEP_SECONDS = 60
_CUT_OFF = "the subscription has been changed, stopped or removed, so this is no longer watched"
_LOST = "deliveries were lost, so whether this still holds is unknown"
log = logging.getLogger(__name__)


class Upkeep:
    def __init__(self, name: str, node: Node, runner: "ShardRunner") -> None:
        self._name, self._node, self._runner = name, node, runner
        self._ledger = ledger = runner.store.ledger
        lanes = ((route, ledger.lanes.get(route)) for route in ledger.lanes.routes(name))
        self.ending = {route for route, lane in lanes if lane and lane.ending}
        self._done_at = self._swept_at = float("-inf")

    def run(self, sink: Sink) -> bool:
        """Returns whether it queued anything. That must be durable before it is sent."""
        if time.monotonic() - self._done_at < PERIOD_SECONDS and not self.ending:
            return False
        self._done_at, ledger = time.monotonic(), self._ledger
        before = ledger.queue.sizes[self._name].total()
        for route in list(self.ending):
            self._end(route, _LOST)
        if routes := {*ledger.alerts.routes(self._name), *ledger.lanes.routes(self._name)}:
            owed, feeding = self._runner.store.owed.get(self._name, {}), self._feeding()
            for route in routes:
                if route.incarnation in owed or ledger.queue.size(route):
                    continue
                if route.incarnation not in feeding:
                    self._end(route, _CUT_OFF)
                elif ledger.waiting.size(route):
                    self._release(sink, route, feeding[route.incarnation])
        self._sweep_parked()
        return ledger.queue.sizes[self._name].total() > before

    def _feeding(self) -> dict[str, Definition]:
        members = self._runner.shard.members.values()
        running = (member.definition for member in members if member.stage != "stopped")
        return {each.incarnation: each for each in running if self._name in each.sinks}

    def _release(self, sink: Sink, route: Route, definition: Definition) -> None:
        ledger, now = self._ledger, wall_clock()
        grants = self._node.access.current(definition.principal)
        if grants is None or definition.is_paused(now):
            return
        edit = Edit()
        gate = Gate(sink, route, ledger, edit)
        for _, key in () if gate.is_throttled(definition.alert, now) else ledger.waiting.page(route, _PAGE):
            held = ledger.alerts.get(route, key.encode())
            assert held is not None
            if not still_allowed(self._runner.store, held.latest, grants):
                gate.stop_waiting(key)
            elif outgoing := gate.release(key, definition.alert, now):
                ledger.queue.append(route, Queued(outgoing, now))
            else:
                break
        gate.close()
        edit.apply()

    def _end(self, route: Route, reason: str) -> None:
        ledger, now = self._ledger, wall_clock()
        for name, _ in ledger.waiting.page(route, _PAGE):
            ledger.waiting.put(route, name, None)
        for name, alert in () if ledger.waiting.size(route) else ledger.alerts.page(route, _PAGE):
            ledger.alerts.put(route, name, None)
            if alert.told:
                ledger.queue.append(route, Queued(resolved(alert.latest, reason, now), now))
        if not ledger.alerts.size(route):
            lane = ledger.lanes.get(route) if route in self.ending else None
            ledger.lanes.put(route, b"", lane and replace(lane, ending=False))
            self.ending.discard(route)

    def _sweep_parked(self) -> None:
        if time.monotonic() - self._swept_at < _SWEEP_SECONDS:
            return
        self._swept_at, parked = time.monotonic(), self._ledger.parked
        oldest_kept, dropped = wall_clock() - self._node.settings.retention.parked, 0
        for route in parked.routes(self._name):
            while (first := parked.page(route, 1)) and first[0][1].parked_at < oldest_kept:
                parked.put(route, first[0][0], None)
                dropped += 1
        if dropped:
            self._node.sink_counts[self._name].lost += dropped
            log.error("retention has removed %d deliveries that were parked for sink %r", dropped, self._name)
