"""A shard's duty: read the replica, and commit the shard's state and deliveries to Kafka.

A new owner fences off the last one, brings its local store up to the end of the shard's topics
(`copying.py`), and then hands the store to a `ShardRunner`. Until then it may keep the store warm.

A shard runs only while its store is laid out for this worker's number of shards. Shard 0's owner keeps that
layout, and changes it (`resharding/`).
"""

import logging
import time
from contextlib import suppress
from functools import partial

from tailwatch.agents.host.base import Host
from tailwatch.agents.host.shards.runner import ShardRunner
from tailwatch.agents.host.vitals import shard_duty
from tailwatch.agents.kafka.clients import SMALLEST
from tailwatch.agents.worker.deaths import writing_ahead
from tailwatch.agents.worker.duty import Duty, Stream
from tailwatch.agents.worker.shards.copying import ShardCopy, copier
from tailwatch.agents.worker.shards.journal import journal
from tailwatch.agents.worker.shards.resharding.layouts import Layouts
from tailwatch.agents.worker.shards.resharding.move import Mover, write_layouts
from tailwatch.agents.worker.shards.standby import Standby
from tailwatch.agents.worker.transactions import Transactions, fence
from tailwatch.config.kafka import Kafka
from tailwatch.tables.shards.layout import Layout, read_layout
from tailwatch.tables.shards.shard_store import ShardStore
from tailwatch.tables.storage.changelog import Changelog

_REMOVAL_SECONDS = 10
_LAYOUT_SECONDS = 0.1
_MOVING = "the number of shards is being changed"
log = logging.getLogger(__name__)


class _NotOursError(Exception):
    """The duty has gone elsewhere before the shard began to run."""


class ShardDuty(Duty):
    """One shard, on the worker that owns it or stands by for it."""

    def __init__(self, host: Host, kafka: Kafka, layouts: Layouts, standby: Standby, number: int) -> None:
        super().__init__(shard_duty(number))
        self._node, self._kafka, self._topics, self._number = host.node, kafka, layouts.topics, number
        self._running, self._standby, self._layouts = host.shards, standby, layouts

    @property
    def is_working(self) -> bool:
        return self._number in self._running

    @property
    def has_work(self) -> bool:
        runner = self._running.get(self._number)
        return self.is_ours() and (runner is None or runner.shard.has_work)

    def doubt(self) -> None:
        """Checkpoint soon, since a new owner would send again all that was sent after the last one."""
        super().doubt()
        if runner := self._running.get(self._number):
            runner.checkpoint_soon()

    def assign(self, ours: bool) -> None:
        super().assign(ours)
        if self.is_working and not ours:
            self._node.log_grew.fire()  # so that the runner stops at once

    async def run(self, stream: Stream) -> None:
        try:
            await super().run(stream)
        finally:
            self._standby.close_store(self._number)

    async def stand_by(self) -> None:
        if self._node.settings.standby:
            with self._standby.keeping(self._number):
                while not (self._may_serve or self._retired):
                    await self._changed.wait(1)
                    self._standby.check()
        if not self._may_serve:
            self._standby.close_store(self._number)
        await super().stand_by()

    async def serve(self, stream: Stream) -> None:
        with suppress(_NotOursError):
            while self._layouts.known.shards != self._node.settings.shards:  # the worker will start again
                await self._pause()
            await self._serve(stream)

    async def _serve(self, stream: Stream) -> None:
        topics = self._topics
        codecs = dict.fromkeys((topics.state, topics.deliveries), SMALLEST)
        async with fence(self._kafka, self.name, codecs) as transactions:
            store = self._standby.store(self._number)
            copy = ShardCopy(store, topics, self._number)
            async with copier(self._kafka, topics, [self._number], self._step_if_ours) as reader:
                await reader.catch_up([copy])
                if self._number == 0 and await self._tend_layout(store, transactions):
                    return
                while not self._fits(store):
                    await self._pause()
                    await reader.catch_up([copy])
            log.info("took %s over, and read %d records to catch up", self.name, copy.records_read)
            store.reload()
            changelog = Changelog(topics.state, store.state_table)
            while self.is_ours() and not self._node.replica.head.key:  # its secrets may need that key
                self._step()
                await self._node.log_grew.wait(1)
            await self._wait_for_removals()
            commit = partial(journal, transactions, topics, self._number, changelog, self._step)
            with writing_ahead(self._kafka, topics, self._number) as write_ahead:
                runner = await ShardRunner.supervised(self._node, self._number, store, commit, write_ahead)
                log.info("running %s, with %d subscriptions", self.name, len(runner.shard.members))
                await self._run(runner, stream)

    async def _tend_layout(self, store: ShardStore, transactions: Transactions) -> bool:
        """As shard 0, store the layout, or carry out a move. Returns whether the duty must start again."""
        layouts, shards = self._layouts, self._node.settings.shards
        if (layout := read_layout(store.state_table)) is None:
            first = Layout(layouts.known.version + 1, shards).as_write()
            await write_layouts(transactions, self._topics, {number: [first] for number in range(shards)})
            return False
        if corrected := layouts.correction(layout):
            await write_layouts(transactions, self._topics, {0: [corrected.as_write()]})
            layouts.learn(corrected)
            return True
        if layout.shards != shards or not (layout.moving_to or layouts.agreed):
            return False
        if not layout.moving_to:
            layout = Layout(layout.version + 1, shards, layouts.agreed)
        self.obstacle = _MOVING
        mover = Mover(self._node, self._kafka, self._topics, self._standby, transactions, self._step_if_ours)
        await mover.run(layout, layouts.learn)
        return True

    def _fits(self, store: ShardStore) -> bool:
        """Whether the store, as read after fencing, is laid out for this worker's number of shards."""
        self._layouts.learn(stored := read_layout(store.state_table))
        laid_out_for = stored.shards if stored and not stored.moving_to else None
        fits = self._layouts.may_run and laid_out_for == self._node.settings.shards
        self.obstacle = None if fits else _MOVING if stored else "shard-0 has not started"
        return fits

    def _goes_on(self) -> bool:
        layouts = self._layouts
        return self.is_ours() and layouts.may_run and not (self._number == 0 and layouts.agreed)

    async def _wait_for_removals(self) -> None:
        """Give the sequencer a moment to stop the subscriptions of principals that the policy has lost."""
        node, ends = self._node, time.monotonic() + _REMOVAL_SECONDS
        while (
            self.is_ours()
            and time.monotonic() < ends
            and any(
                node.access.is_removed(each.principal) and not node.replica.stop_of(each)
                for each in node.replica.definitions.values()
            )
        ):
            self._step()
            await node.log_grew.wait(1)

    async def _run(self, runner: ShardRunner, stream: Stream) -> None:
        self.obstacle = None
        try:
            async with runner.running(self._running):
                async for _ in stream(runner.turns(self._goes_on)):
                    with self._node.right_of_way.held():
                        await runner.take_turn()
                    self._step()
        finally:
            self._node.vitals.past_deliveries.update(runner.delivery_counts)

    def _step(self) -> None:
        self.steps += 1

    def _step_if_ours(self) -> None:
        self._step()
        if not self.is_ours():
            raise _NotOursError

    async def _pause(self) -> None:
        self._step_if_ours()
        await self._changed.wait(_LAYOUT_SECONDS)
