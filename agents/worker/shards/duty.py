"""A shard's duty: read the replica, and commit the shard's state and deliveries to Kafka.

A new owner fences off the last one, brings its local store up to the end of the shard's topics
(`copying.py`), and then hands the store to a `ShardRunner`. Until then it may keep the store warm.
"""

import logging
import time
from collections.abc import Mapping
from functools import partial

from tailwatch.agents.host.base import Host
from tailwatch.agents.host.shards.runner import ShardRunner
from tailwatch.agents.host.vitals import shard_duty
from tailwatch.agents.kafka.clients import SMALLEST
from tailwatch.agents.worker.deaths import writing_ahead
from tailwatch.agents.worker.duty import Duty, Stream
from tailwatch.agents.worker.shards.copying import ShardCopy, copier
from tailwatch.agents.worker.shards.standby import Standby
from tailwatch.agents.worker.topics import Topics
from tailwatch.agents.worker.transactions import Transactions, fence
from tailwatch.config.kafka import Kafka
from tailwatch.runtime.clock import wall_clock
from tailwatch.tables.shards.shard_store import Checkpoint
from tailwatch.tables.storage.changelog import Changelog
from tailwatch.tables.storage.frames import frames

_REMOVAL_SECONDS = 10
log = logging.getLogger(__name__)


class ShardDuty(Duty):
    """One shard, on the worker that owns it or stands by for it."""

    def __init__(self, host: Host, kafka: Kafka, topics: Topics, standby: Standby, number: int) -> None:
        super().__init__(shard_duty(number))
        self._node, self._kafka, self._topics, self._number = host.node, kafka, topics, number
        self._running, self._standby = host.shards, standby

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
        topics = self._topics
        codecs = dict.fromkeys((topics.state, topics.deliveries), SMALLEST)
        async with fence(self._kafka, self.name, codecs) as transactions:
            store = self._standby.store(self._number)
            copy = ShardCopy(store, topics, self._number)
            async with copier(self._kafka, topics, [self._number], self._step) as reader:
                await reader.catch_up([copy])
            log.info("took %s over, and read %d records to catch up", self.name, copy.records_read)
            store.reload()
            changelog = Changelog(topics.state, store.state_table)
            while self.is_ours() and not self._node.replica.head.key:  # its secrets may need that key
                self._step()
                await self._node.log_grew.wait(1)
            await self._wait_for_removals()
            journal = partial(self._journal, transactions, changelog)
            with writing_ahead(self._kafka, topics, self._number) as write_ahead:
                runner = await ShardRunner.supervised(self._node, self._number, store, journal, write_ahead)
                log.info("running %s, with %d subscriptions", self.name, len(runner.shard.members))
                await self._run(runner, stream)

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
                async for _ in stream(runner.turns(self.is_ours)):
                    await runner.take_turn()
                    self._step()
        finally:
            self._node.vitals.past_deliveries.update(runner.delivery_counts)

    def _step(self) -> None:
        self.steps += 1

    async def _journal(
        self, transactions: Transactions, changelog: Changelog, checkpoint: Checkpoint
    ) -> tuple[Checkpoint, Mapping[str, int]]:
        """Step 3 of `ShardRunner._checkpoint`: commit the state and the deliveries in one transaction."""
        topics = self._topics
        changes, notes = changelog.encode(checkpoint.state)
        runs = [(None, frame, ()) for _, packed in checkpoint.logged for frame in frames(packed)]
        ends = await transactions.commit(
            {
                (topics.state, self._number): [(key, value, ()) for key, value in changes],
                (topics.deliveries, self._number): runs,
            }
        )
        marks = {"state": ends[topics.state], "current_at": wall_clock()}
        if runs:
            marks["deliveries"] = ends[topics.deliveries]
        return checkpoint._replace(state=[*checkpoint.state, *notes]), marks
