"""Carry one shard's deliveries to one sink, in order and at least once, by stored cursors."""

import asyncio
import logging
from typing import TYPE_CHECKING

from agents.host.delivery_reader import DeliveryReader, with_cursor
from agents.host.node import Node
from agents.host.signals import Signal, backoff
from agents.sinks.base import Origin, Outgoing
from agents.sinks.health import SinkHealth
from agents.sinks.insight import InsightSink
from pipeline.access import Grants
from pipeline.cursors import DeliveryMark, delivery_cursors
from pipeline.deliveries import sight_of
from tables.shard_store import Owed, Run

if TYPE_CHECKING:
    from agents.host.shard_runner import ShardRunner

_BATCH_BYTES = 2 * 1024 * 1024
_HELD_SECONDS = 0.25
log = logging.getLogger(__name__)


class Pump:
    def __init__(self, name: str, node: Node, runner: "ShardRunner") -> None:
        self.sent = Signal()
        self._name, self._node, self._runner = name, node, runner
        self._readers: dict[str, DeliveryReader] = {}

    @property
    def has_work(self) -> bool:
        return bool(self._runner.store.owed.get(self._name)) and self._name in self._node.sinks

    def health(self) -> SinkHealth:
        owed = self._runner.store.owed.get(self._name, {}).values()
        return SinkHealth(sum(each.last - each.sent for each in owed))

    async def run(self) -> None:
        pauses = backoff(0.5, 30)
        while True:
            outgoing = self._gather() if self.has_work else None
            if outgoing is None:
                await self._runner.delivered.wait(
                    _HELD_SECONDS if self._runner.store.owed.get(self._name) else None
                )
                continue
            sink = self._node.sinks[self._name]
            outgoing = [each for each in outgoing if each.kind != "late" or sink.wants_late]
            try:
                await (sink.send(outgoing) if outgoing else asyncio.sleep(0))
            except Exception as error:
                self._readers.clear()  # what is tried again is checked again
                pause = next(pauses)
                log.warning("sink %r failed, and is tried again in %.1f s: %r", self._name, pause, error)
                await asyncio.sleep(pause)
            else:
                pauses = backoff(0.5, 30)
                self._acknowledge()

    def _acknowledge(self) -> None:
        store = self._runner.store
        for incarnation, reader in list(self._readers.items()):
            store.acknowledge(self._name, incarnation, reader.sent, reader.withheld_from)
            if incarnation not in store.owed[self._name]:
                del self._readers[incarnation]
        self.sent.fire()

    def _gather(self) -> list[Outgoing] | None:
        """A run from each subscription in turn, so a long backlog starves none. None if all must wait."""
        outgoing: list[Outgoing] | None = None
        size = 0
        waiting = list(self._runner.store.owed[self._name].values())
        while waiting:
            going_on = []
            for owed in waiting:
                if (some := self._next(owed)) is None:
                    continue
                outgoing = outgoing or []
                outgoing += some
                size += sum(len(each.delivery) for each in some) or _BATCH_BYTES // 100
                if size >= _BATCH_BYTES:
                    return outgoing
                going_on.append(owed)
            waiting = going_on
        return outgoing

    def _next(self, owed: Owed) -> list[Outgoing] | None:
        grants = self._node.access.current(owed.principal)
        reader = self._readers.get(owed.incarnation)
        if grants is None or (reader and reader.sent >= owed.last):
            return None
        if reader is None or reader.grants is not grants:
            reader = DeliveryReader(self._runner, owed.incarnation, grants, owed.sent, owed.withheld_from)
            self._readers[owed.incarnation] = reader
        run = reader.next_run()
        first = min(run.first_seq, owed.last + 1) if run else owed.last + 1
        if first > reader.sent + 1:
            message = "sink %r never got deliveries %d to %d of subscription %r: retention has removed them"
            log.error(message, self._name, reader.sent + 1, first - 1, owed.subscription)
            reader.sent = first - 1
            return []
        assert run is not None
        return None if reader.must_wait(run) else self._outgoing(run, reader, owed.last)

    def _outgoing(self, run: Run, reader: DeliveryReader, last: int) -> list[Outgoing]:
        makes_insights = isinstance(self._node.sinks[self._name], InsightSink)
        made_under = self._runner.store.grants(run.grants) if makes_insights else None
        cursors = delivery_cursors(lambda: self._node.keyring, run.key, run.principal, run.grants)
        return [
            Outgoing(
                run.subscription,
                each.kind,
                run.written_at,
                with_cursor(
                    each.delivery, cursors.seal(DeliveryMark(run.incarnation, each.seq, each.withheld_from))
                ),
                run.principal,
                _origin(run, each.seq - run.first_seq, made_under) if made_under else None,
            )
            for each in reader.read(run, last)
        ]


def _origin(run: Run, at: int, grants: Grants) -> Origin:
    """An aggregate rests on more events than its sample, so it is for those who see all that it could."""
    shown = run.shown[at]
    return Origin(run.key, run.incarnation, grants, run.causes[at], sight_of(shown) if shown else grants)
