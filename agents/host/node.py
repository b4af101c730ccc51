"""What the shards, the sinks and the requests of one process share."""

import asyncio
import hmac
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from uuid import UUID

import msgspec

from tailwatch.agents.host.background import Background
from tailwatch.agents.host.listeners import Listeners
from tailwatch.agents.host.memory import adopt_budget
from tailwatch.agents.host.registries import Registries
from tailwatch.agents.host.restored import RestoredShardStore
from tailwatch.agents.host.right_of_way import RightOfWay
from tailwatch.agents.host.vitals import Vitals
from tailwatch.agents.sinks.base import Sink
from tailwatch.agents.sinks.health import SinkCounts
from tailwatch.auth.access import Access
from tailwatch.config.settings import Settings
from tailwatch.config.subscriptions import load_policy
from tailwatch.pipeline.log.entries import Answer, Definition, JsonObject
from tailwatch.pipeline.log.keyring import Keyring
from tailwatch.runtime.scheduler import Scheduler
from tailwatch.runtime.signals import Signal
from tailwatch.tables.log.batches import Append
from tailwatch.tables.log.replica import Replica
from tailwatch.tables.shards.delivery_log import Budgets
from tailwatch.tables.shards.shard_store import ShardStore
from tailwatch.tables.state.spill import Spill
from tailwatch.tables.storage.database import Durability
from tailwatch.tables.storage.restores import check_not_restoring

_POLL_SECONDS = 0.25


class Node:
    """A process's replica of the log, with its settings, access control, sinks and scheduler."""

    def __init__(self, settings: Settings, sinks: Mapping[str, Sink], durability: Durability) -> None:
        adopt_budget(settings)
        check_not_restoring(settings.data_dir)
        self.settings = settings
        self.sequencing = settings.for_sequencer()
        self.registries = Registries(settings, self.sequencing.sources)
        self.sinks = sinks
        self.sink_counts: defaultdict[str, SinkCounts] = defaultdict(SinkCounts)
        self.vitals = Vitals()
        self.configured: Sequence[Definition] = ()
        self.access = Access(settings, load_policy(settings))
        self.replica = Replica(settings.data_dir / "replica", durability)
        self.spill = Spill(settings.data_dir / "spill")
        self.scheduler = Scheduler()
        self.background = Background(self.scheduler)
        self.right_of_way = RightOfWay()
        self.log_grew = Signal()
        self.listeners = Listeners()
        self.awaited: dict[str, asyncio.Future[Answer]] = {}
        """The commands sent from here that the sequencer has yet to answer."""
        self._durability = durability
        self._is_shared, self._shared_until = False, 0.0
        self._keyring: tuple[object, bytes, Keyring] | None = None

    @property
    def keyring(self) -> Keyring:
        """The configured keys, and last the one made at the first start, so that what it sealed opens."""
        configured, made = self.settings.keyring, self.replica.head.key
        if self._keyring is None or self._keyring[0] is not configured or self._keyring[1] != made:
            keys = [
                (key.id, key.secret.get_secret_value().encode())
                for key in (configured.keys if configured else ())
            ]
            assert made, "a log has a key from its first batch"
            keys.append(("", made))
            self._keyring = configured, made, Keyring(keys, self.replica.restores)
        return self._keyring[2]

    @property
    def is_shared(self) -> bool:
        """Whether several principals have durable subscriptions. If not, there is no time to share out."""
        if time.monotonic() >= self._shared_until:
            principals = (each.principal for each in self.replica.definitions.values())
            first = next(principals, None)
            self._is_shared = any(each != first for each in principals)
            self._shared_until = time.monotonic() + _POLL_SECONDS
        return self._is_shared

    @property
    def generation(self) -> str:
        """The generation of the replica's indexes. It changes when they are filled again."""
        return str(self.replica.mark("generation") or 1)

    def insight_id(self, whose: str, key: str) -> str:
        """A stable id for a key. It cannot be guessed, since a clash would reveal a hidden insight."""
        digest = hmac.digest(self.replica.head.key, msgspec.json.encode([whose, key]), "sha256")
        return str(UUID(bytes=digest[:16], version=4))

    def unseal(self, definition: Definition) -> JsonObject:
        return self.keyring.open_secrets(definition)

    def append(self, append: Append, **marks: int) -> None:
        """Add a durable batch to the replica, and wake all who wait for it."""
        self.replica.append(append, **marks)
        self.scheduler.note_events(len(append.events))
        self.log_grew.fire()
        self.listeners.wake(append.batch)
        for answer in append.batch.answers:
            if (waiter := self.awaited.get(answer.command)) and not waiter.done():
                waiter.set_result(answer)

    def open_shard_store(self, number: int) -> ShardStore:
        path = self.settings.data_dir / f"shard-{number}"
        budgets = Budgets(self.settings.retention.principal_bytes, self.settings.delivery_bytes_per_shard)
        if restores := self.replica.restores:
            return RestoredShardStore(path, self._durability, budgets, restores[-1])
        return ShardStore(path, self._durability, budgets)

    async def close(self) -> None:
        for sink in self.sinks.values():
            await sink.close()
        self.spill.close()
        self.replica.close()
