"""Fill a sink's next batch from one shard: with what is queued, what is new, and what it must hear again."""

import logging
import time
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec import Raw

from agents.clock import wall_clock
from agents.host.delivery_reader import DeliveryReader, with_cursor
from agents.host.node import Node
from agents.sinks.base import Sink
from agents.sinks.batch import Batch
from agents.sinks.recheck import still_allowed
from agents.sinks.wording import resolved, without_content
from pipeline.cursors import DeliveryMark, delivery_cursors
from tables.shard_store import Owed, Run
from tables.sink_ledger import Outgoing, Queued, Route

if TYPE_CHECKING:
    from agents.host.shard_runner import ShardRunner

IsWanted = Callable[[Route, int], bool]
"""Whether to take what a route has had waiting since this time."""

_PAGE = 100
log = logging.getLogger(__name__)


def _anything(_route: Route, _since: int) -> bool:
    return True


class Gatherer:
    def __init__(self, name: str, node: Node, runner: "ShardRunner") -> None:
        self._name, self._node, self._runner = name, node, runner
        self._store, self._ledger = runner.store, runner.store.ledger
        self._readers: dict[str, DeliveryReader] = {}
        self._last_run: Run | None = None
        self._sources = deque([self._from_log, self._from_queues, self._from_firing])
        self._to_repeat: deque[tuple[Route, bytes]] = deque()
        self._repeated_at = float("-inf")

    @property
    def has_backlog(self) -> bool:
        return bool(self._store.owed.get(self._name) or self._ledger.queue.sizes[self._name])

    def must_repeat(self, sink: Sink) -> bool:
        if sink.resend and not self._to_repeat and time.monotonic() - self._repeated_at >= sink.resend / 1000:
            self._to_repeat += ((route, b"") for route in self._ledger.alerts.routes(self._name))
            self._repeated_at = time.monotonic()
        return bool(sink.resend and self._to_repeat)

    def next_batch(self, sink: Sink) -> Batch:
        """The sources take turns, so that none starves another."""
        batch = Batch(self._name, sink, self._store, sink.at_once)
        for _ in range(len(self._sources)):
            source = self._sources[0]
            self._sources.rotate(-1)
            source(batch, _anything)
            if batch.steps:
                break
        return batch

    def overdue(self, sink: Sink, is_overdue: IsWanted) -> Batch:
        batch = Batch(self._name, sink, self._store, _PAGE)
        self._from_queues(batch, is_overdue)
        self._from_log(batch, is_overdue)
        return batch

    def settled(self, batch: Batch) -> None:
        for incarnation in batch.readers.keys() - self._store.owed.get(self._name, {}).keys():
            del self._readers[incarnation]

    def failed(self, batch: Batch) -> None:
        """What is tried again is checked again, and only after what the other subscriptions have."""
        self._readers.clear()
        for incarnation in batch.readers:
            owed = self._store.owed[self._name][incarnation]
            self._store.acknowledge(self._name, incarnation, owed.sent, owed.withheld_from)
        queues = self._ledger.queue.sizes[self._name]
        for incarnation in queues.keys() & {each.incarnation for each in batch.outgoing}:
            queues[incarnation] = queues.pop(incarnation)
        if batch.only_repeats:
            self._to_repeat.clear()
            self._repeated_at = float("-inf")

    def _from_log(self, batch: Batch, is_wanted: IsWanted) -> None:
        """A run from each subscription in turn, so a long backlog starves none."""
        queued = self._ledger.queue.sizes[self._name]
        waiting = (each for each in self._store.owed.get(self._name, {}).values())
        going_on: deque[Owed] = deque()
        while batch.room and (owed := next(waiting, None) or (going_on and going_on.popleft())):
            if owed.incarnation not in queued and self._read(batch, owed, is_wanted):
                going_on.append(owed)

    def _read(self, batch: Batch, owed: Owed, is_wanted: IsWanted) -> bool:
        grants, reader = self._node.access.current(owed.principal), self._readers.get(owed.incarnation)
        gate = batch.gate(owed.incarnation)
        if grants is None or gate.lane.ending or (reader and reader.sent >= owed.last):
            return False
        if reader is None or (reader.grants is not grants and owed.incarnation not in batch.readers):
            reader = DeliveryReader(self._runner, owed.incarnation, grants, owed.sent, owed.withheld_from)
            self._readers[owed.incarnation] = reader
        run = self._next_run(owed.incarnation, reader)
        first = min(run.first_seq, owed.last + 1) if run else owed.last + 1
        if run is None or first > reader.sent + 1:
            message = "sink %r never got deliveries %d to %d of subscription %r: retention has removed them"
            log.error(message, self._name, reader.sent + 1, first - 1, owed.subscription)
            self._node.sink_counts[self._name].lost += first - 1 - reader.sent
            reader.sent, gate.lane.ending = first - 1, True
            batch.add(())
        elif gate.passes_over(run):
            reader.sent = min(run.last_seq, owed.last)
            batch.add(())
        elif reader.must_wait(run) or not is_wanted(Route(self._name, owed.incarnation), run.written_at):
            return False
        else:
            batch.add(gate.admit(run, self._outgoing(run, reader, min(owed.last, reader.sent + batch.room))))
        batch.readers[owed.incarnation] = reader
        return True

    def _next_run(self, incarnation: str, reader: DeliveryReader) -> Run | None:
        """A sink that takes one delivery at a time comes back to the same run."""
        run = self._last_run
        if not (run and run.incarnation == incarnation and run.first_seq <= reader.sent + 1 <= run.last_seq):
            run = self._last_run = reader.next_run()
        return run

    def _outgoing(self, run: Run, reader: DeliveryReader, last: int) -> list[Outgoing]:
        seal = delivery_cursors(lambda: self._node.keyring, run.key, run.principal, run.grants).seal
        incarnation, first, has_shrunk = run.incarnation, run.first_seq, reader.has_shrunk_since(run)
        return [
            Outgoing(
                incarnation,
                run.subscription,
                run.key,
                run.principal,
                seq,
                kind,
                run.written_at,
                Raw(with_cursor(delivery, seal(DeliveryMark(incarnation, seq, withheld_from)))),
                run.grants,
                run.shown[seq - first],
                # An event behind a row that is still visible may itself no longer be.
                () if has_shrunk else run.causes[seq - first],
            )
            for seq, kind, delivery, withheld_from in reader.read(run, last)
        ]

    def _from_queues(self, batch: Batch, is_wanted: IsWanted) -> None:
        queue = self._ledger.queue
        for route in queue.routes(self._name):
            if not batch.room:
                return
            for name, queued in queue.page(route, min(batch.room, _PAGE)):
                grants = self._node.access.current(queued.outgoing.principal)
                if grants is None or not is_wanted(route, queued.queued_at):
                    break
                outgoing = self._present_state(route, queued) if queued.restates else queued.outgoing
                allowed = outgoing and still_allowed(self._store, outgoing, grants)
                batch.edit.put(queue, route, name, None)
                batch.add([allowed] if allowed else ())

    def _present_state(self, route: Route, queued: Queued) -> Outgoing | None:
        said = queued.outgoing
        assert said.alert is not None
        known = self._ledger.alerts.get(route, said.alert.key.encode())
        if known and known.told:
            return None if known.latest.seq == said.seq else known.latest
        return None if said.kind == "leave" else resolved(said, "it has since been resolved", wall_clock())

    def _from_firing(self, batch: Batch, _: IsWanted) -> None:
        while batch.room and self.must_repeat(batch.sink):
            (route, start), wanted = self._to_repeat.popleft(), batch.room
            page = self._ledger.alerts.page(route, wanted, start)
            if len(page) == wanted:
                self._to_repeat.appendleft((route, page[-1][0] + b"\0"))
            firing = [alert.latest for _, alert in page if alert.told]
            if firing and (grants := self._node.access.current(firing[0].principal)):
                batch.add(
                    [still_allowed(self._store, each, grants) or without_content(each) for each in firing]
                )
                batch.only_repeats = True
            else:
                batch.add(())
