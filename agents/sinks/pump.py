"""Carry one shard's deliveries to one sink, in order and at least once, by stored cursors."""

import asyncio
import logging

from agents.host.signals import Signal, backoff
from agents.sinks.base import Outgoing, Sink
from tables.shard_store import Owed, ShardStore

_BATCH_BYTES = 2 * 1024 * 1024
log = logging.getLogger(__name__)


class Pump:
    def __init__(self, name: str, sink: Sink, store: ShardStore, delivered: Signal) -> None:
        self.sent = Signal()
        self._name, self._sink, self._store, self._delivered = name, sink, store, delivered

    @property
    def has_work(self) -> bool:
        return bool(self._store.owed.get(self._name))

    async def run(self) -> None:
        while True:
            if not self.has_work:
                await self._delivered.wait()
                continue
            outgoing, reached = self._gather()
            await self._send(outgoing)
            for incarnation, seq in reached.items():
                self._store.acknowledge(self._name, incarnation, seq)
            self.sent.fire()

    def _gather(self) -> tuple[list[Outgoing], dict[str, int]]:
        """A run from each subscription in turn, so that one with a long backlog does not starve the rest."""
        outgoing: list[Outgoing] = []
        reached: dict[str, int] = {}
        size = 0
        waiting = list(self._store.owed[self._name].values())
        while waiting and size < _BATCH_BYTES:
            for owed in waiting:
                some, reached[owed.incarnation] = self._next_run(
                    owed, reached.get(owed.incarnation, owed.sent)
                )
                size += sum(len(each.delivery) for each in some)
                outgoing += (each for each in some if each.kind != "late" or self._sink.wants_late)
                if size >= _BATCH_BYTES:
                    break
            waiting = [owed for owed in waiting if reached.get(owed.incarnation, 0) < owed.last]
        return outgoing, reached

    def _next_run(self, owed: Owed, sent: int) -> tuple[list[Outgoing], int]:
        run = self._store.run_after(owed.incarnation, sent)
        first = min(run.first_seq, owed.last + 1) if run else owed.last + 1
        if first > sent + 1:
            message = "sink %r never got deliveries %d to %d of subscription %r: retention has removed them"
            log.error(message, self._name, sent + 1, first - 1, owed.subscription)
        if run is None or first > owed.last:
            return [], owed.last
        last = min(run.last_seq, owed.last)
        wanted = range(max(sent + 1 - first, 0), last + 1 - first)
        return [
            Outgoing(run.subscription, run.kinds[at], run.written_at, bytes(run.deliveries[at]))
            for at in wanted
        ], last

    async def _send(self, outgoing: list[Outgoing]) -> None:
        for pause in backoff(0.5, 30):
            try:
                return await (self._sink.send(outgoing) if outgoing else asyncio.sleep(0))
            except Exception as error:
                log.warning("sink %r failed, and is tried again in %.1f s: %r", self._name, pause, error)
                await asyncio.sleep(pause)
