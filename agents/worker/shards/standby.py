"""Keep the stores of the shards that other workers run warm. Nothing here writes to Kafka or runs a sink."""

import asyncio
import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tailwatch.agents.host.node import Node
from tailwatch.agents.kafka.clients import TRANSIENT_ERRORS
from tailwatch.agents.worker.shards.copying import ShardCopy, copier
from tailwatch.agents.worker.topics import Topics
from tailwatch.config.kafka import Kafka
from tailwatch.runtime.reminder import Reminder
from tailwatch.tables.shards.shard_store import ShardStore

_ROUND_SECONDS = 1
_TRIM_SECONDS = 10
_WARMING_ROUNDS = 5
log = logging.getLogger(__name__)


class Standby:
    """Keeps a worker's shard stores current, and open across changes of owner, since opening is slow."""

    def __init__(self, node: Node, kafka: Kafka, topics: Topics) -> None:
        self._node, self._kafka, self._topics = node, kafka, topics
        self._shards = range(node.settings.shards)
        self._stores: dict[int, ShardStore] = {}
        self._copies: dict[int, ShardCopy] = {}
        self._following: asyncio.Task[None] | None = None

    def store(self, number: int) -> ShardStore:
        if number not in self._stores:
            self._stores[number] = self._node.open_shard_store(number)
        return self._stores[number]

    def close_store(self, number: int) -> None:
        if store := self._stores.pop(number, None):
            store.close()

    async def warm_up(self) -> None:
        """Fill the stores before joining the group, so that no shard has to wait for a long restore."""
        if not self._node.settings.standby:
            return
        copies = [ShardCopy(self.store(number), self._topics, number) for number in self._shards]
        async with copier(self._kafka, self._topics, self._shards) as reader:
            for _ in range(_WARMING_ROUNDS):  # the owners write on meanwhile
                began = time.monotonic()
                await reader.catch_up(copies)
                if time.monotonic() - began < 2 * _ROUND_SECONDS:
                    break
        log.info("warmed the shards' stores with %d records", sum(copy.records_read for copy in copies))

    @contextmanager
    def keeping(self, number: int) -> Iterator[None]:
        """Keep a store current during the block. Afterwards it is the caller's, even in mid-round."""
        store = self.store(number)
        store.reload()  # frees what a spell as the owner has cached
        copy = self._copies[number] = ShardCopy(store, self._topics, number)
        try:
            self.check()
            yield
        finally:
            copy.is_held = False
            del self._copies[number]
            if self._following and not self._copies:
                self._following.cancel()
                self._following = None

    def check(self) -> None:
        """Raise the task's fault, if it had one. Restart it if a client without a broker cancelled it."""
        if self._following is None or self._following.cancelled():
            self._following = asyncio.create_task(self._follow())
        elif self._following.done():
            self._following.result()

    async def _follow(self) -> None:
        reminder = Reminder(log)
        warm: list[ShardCopy] = []
        trim_at = 0.0
        while self._following is asyncio.current_task():
            try:
                async with copier(self._kafka, self._topics, self._shards) as reader:
                    while self._following is asyncio.current_task():
                        copies = list(self._copies.values())
                        await reader.catch_up(copies)
                        if time.monotonic() >= trim_at:
                            await self._trim(copies)
                            trim_at = time.monotonic() + _TRIM_SECONDS
                        for copy in copies:
                            if copy.is_held and copy not in warm:
                                log.info("standing by for %s", copy.name)
                        warm = copies
                        await asyncio.sleep(_ROUND_SECONDS)
            except TRANSIENT_ERRORS as error:
                reminder.warn(f"cannot keep the standbys warm, and will try again: {error!r}")
                await asyncio.sleep(_ROUND_SECONDS)

    async def _trim(self, copies: Sequence[ShardCopy]) -> None:
        """Expire runs as the owner does. Removals from the state arrive through the changelog."""
        before = self._node.replica.head.clock - self._node.settings.retention.deliveries
        for copy in (copy for copy in copies if copy.is_held):
            copy.store.deliveries.note_topic_trimmed(before)
            for principal in copy.store.deliveries.sizes():
                has_more = True
                while has_more:
                    async with self._node.scheduler.turn(principal):
                        has_more = copy.is_held and copy.store.deliveries.follow_owner(principal, before)
