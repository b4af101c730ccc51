"""Give the data in Kafka another number of shards. The owner of shard 0 does it, as part of that duty.

It writes to every shard's partitions with shard 0's transactional id, so only one worker can be doing it.
It works on temporary copies of the stores, and all workers' own stores follow through the changelog.

1. Mark shard 0 as moving, and tell the other workers. Their shards stop cleanly, with their sinks' cursors.
2. Fence off each shard's owner, and mark the shard. Any later owner reads the mark, and waits.
3. Bring the shards to one position, and note that in shard 0.
4. Move the keys and the runs, one transaction for each page.
5. In one transaction, give every shard the new layout, and abandon what the deliveries topic has so far.

After a crash, shard 0's next owner finds the mark. It repeats steps 2 to 5, or only 4 and 5.
"""

import asyncio
import logging
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

from aiokafka import TopicPartition
from msgspec.structs import replace

from tailwatch.agents.host.node import Node
from tailwatch.agents.host.resharding.levelling import Leveller, fronts
from tailwatch.agents.host.resharding.moving import pages
from tailwatch.agents.host.supervisor import has_ended_cleanly
from tailwatch.agents.host.vitals import shard_duty
from tailwatch.agents.kafka.clients import Message, consumer
from tailwatch.agents.worker.deaths import writing_ahead
from tailwatch.agents.worker.shards.copying import ShardCopy, copier
from tailwatch.agents.worker.shards.journal import journal
from tailwatch.agents.worker.shards.standby import Standby
from tailwatch.agents.worker.topics import Topics
from tailwatch.agents.worker.transactions import Transactions, fence
from tailwatch.config.kafka import Kafka
from tailwatch.tables.shards.layout import Layout, Move
from tailwatch.tables.shards.shard_store import ShardStore
from tailwatch.tables.storage.changelog import Changelog, whole_record
from tailwatch.tables.storage.database import Writes

_COPIES = "resharding"
_STOP_SECONDS = 15
"""How long the shards get to stop by themselves. One without a live owner never does."""
log = logging.getLogger(__name__)


def remove_copies(data_dir: Path) -> None:
    shutil.rmtree(data_dir / _COPIES, ignore_errors=True)


async def write_layouts(transactions: Transactions, topics: Topics, writes: Mapping[int, Writes]) -> None:
    """Commit small keys to the state of these shards."""
    messages: dict[tuple[str, int], list[Message]] = {
        (topics.state, number): [(*whole_record(*each), ()) for each in some]
        for number, some in writes.items()
    }
    await transactions.commit(messages)


class Mover:
    """One attempt at a move. `step` is called as a sign of life, and may raise to end the attempt."""

    def __init__(
        self,
        node: Node,
        kafka: Kafka,
        topics: Topics,
        standby: Standby,
        transactions: Transactions,
        step: Callable[[], None],
    ) -> None:
        self._node, self._kafka, self._topics, self._standby = node, kafka, topics, standby
        self._transactions, self._step = transactions, step

    async def run(self, layout: Layout, announce: Callable[[Layout], None]) -> None:
        """Carry out the move that `layout` describes. Each new layout is passed to `announce`."""
        old, new, began = layout.shards, layout.moving_to, time.monotonic()
        log.info("changing from %d to %d shards", old, new)
        await self._write({0: [layout.as_write()]})
        announce(layout)
        with self._copies(old, max(old, new)) as copies:
            stores = [copy.store for copy in copies]
            async with copier(self._kafka, self._topics, range(len(copies)), self._step) as reader:
                await reader.catch_up(copies)
                if not layout.is_level:
                    ends = time.monotonic() + _STOP_SECONDS
                    while time.monotonic() < ends and not all(
                        has_ended_cleanly(store.state_table) for store in stores[1:old]
                    ):
                        await self._pause()
                        await reader.catch_up(copies)
                    await self._mark(layout)
                    await reader.catch_up(copies)
            if not layout.is_level:
                await self._level(stores[:old])
                layout = replace(layout, version=layout.version + 1, is_level=True)
                await self._write({0: [layout.as_write()]})
            await self._move(stores, old, new)
        layout = Layout(layout.version + 1, new)
        await self._finish(layout, max(old, new))
        log.info("changed from %d to %d shards in %.1f s", old, new, time.monotonic() - began)
        announce(layout)

    @contextmanager
    def _copies(self, old: int, count: int) -> Iterator[list[ShardCopy]]:
        """Each copy starts from this worker's own store, whose files it shares."""
        data_dir, copies = self._node.settings.data_dir, []
        remove_copies(data_dir)
        (data_dir / _COPIES).mkdir()
        with ExitStack() as stack:
            stack.callback(remove_copies, data_dir)
            for number in range(count):
                path = data_dir / _COPIES / shard_duty(number)
                if number < old:
                    self._standby.store(number).database.checkpoint(path)
                store = ShardStore(path, "scratch", self._standby.store(0).budgets)
                copies.append(ShardCopy(stack.enter_context(closing(store)), self._topics, number))
            yield copies

    async def _mark(self, layout: Layout) -> None:
        """Each mark is written with that shard's own id, so its last owner cannot have written past it."""
        for number in range(1, layout.shards):
            async with fence(self._kafka, shard_duty(number), {}) as theirs:
                # This proves that no other worker has taken the move over, and perhaps finished it.
                await self._write({0: [layout.as_write()]})
                await write_layouts(theirs, self._topics, {number: [layout.as_write()]})

    async def _level(self, stores: list[ShardStore]) -> None:
        node, topics = self._node, self._topics
        while True:
            position = max(fronts(stores))
            while node.replica.head.global_seq < position:
                await self._pause()
            for number, store in enumerate(stores):
                store.reload()
                changelog = Changelog(topics.state, store.state_table)
                commit = partial(journal, self._transactions, topics, number, changelog, self._step)
                with writing_ahead(self._kafka, topics, number) as write_ahead:
                    leveller = await Leveller.supervised(node, number, store, commit, write_ahead)
                    await leveller.advance(position)
            if len(fronts(stores)) == 1:
                return

    async def _move(self, stores: list[ShardStore], old: int, new: int) -> None:
        topic = self._topics.state
        changelogs = [Changelog(topic, store.state_table) for store in stores]
        for page in pages(stores, old, new):
            self._step()
            encoded = {number: changelogs[number].encode(writes) for number, writes in page.items()}
            if encoded:
                await self._transactions.commit(
                    {
                        (topic, number): [(key, value, ()) for key, value in records]
                        for number, (records, _) in encoded.items()
                    }
                )
            for number, (_, notes) in encoded.items():
                stores[number].write([*page[number], *notes], ())
            await asyncio.sleep(0)

    async def _finish(self, layout: Layout, count: int) -> None:
        partitions = [TopicPartition(self._topics.deliveries, number) for number in range(count)]
        async with consumer(self._kafka, committed=False) as client:
            ends = await client.end_offsets(partitions)
        await self._write(
            {
                each.partition: [layout.as_write(), Move(layout.version, end).as_write()]
                for each, end in ends.items()
            }
        )

    async def _write(self, writes: Mapping[int, Writes]) -> None:
        self._step()
        await write_layouts(self._transactions, self._topics, writes)

    async def _pause(self) -> None:
        self._step()
        await asyncio.sleep(0.1)
