"""What the sinks need of the process and of the shard that they run in.

The host is a layer above the sinks, so they know it only by these protocols. `Node` implements `SinkNode`,
and `ShardRunner` implements `SinkShard`. The members are documented there.
"""

import asyncio
from collections.abc import Mapping
from typing import Protocol

from tailwatch.agents.sinks.base import Sink
from tailwatch.agents.sinks.health import SinkCounts
from tailwatch.agents.sinks.resends import Resend
from tailwatch.auth.access import Access
from tailwatch.config.settings import Settings
from tailwatch.pipeline.log.entries import Definition, JsonObject
from tailwatch.pipeline.log.keyring import Keyring
from tailwatch.pipeline.shards.member import Member
from tailwatch.pipeline.shards.shard import Shard
from tailwatch.runtime.scheduler import Scheduler
from tailwatch.runtime.signals import Signal
from tailwatch.tables.log.insights import InsightTable
from tailwatch.tables.log.replica import Replica
from tailwatch.tables.shards.shard_store import Owed, Run, ShardStore
from tailwatch.tables.shards.sink_ledger import Lane, Outgoing


class SinkNode(Protocol):
    """The parts of a process that all its shards share."""

    settings: Settings
    sinks: Mapping[str, Sink]
    access: Access
    replica: Replica
    scheduler: Scheduler

    @property
    def sink_counts(self) -> Mapping[str, SinkCounts]: ...
    @property
    def keyring(self) -> Keyring: ...
    @property
    def is_shared(self) -> bool: ...
    def insight_id(self, whose: str, key: str) -> str: ...
    def unseal(self, definition: Definition) -> JsonObject: ...


class Blanker(Protocol):
    """Removes the text of forgotten insights from messages."""

    def may_hold_text(self, incarnation: str) -> bool: ...
    def blanked(self, outgoing: Outgoing) -> Outgoing: ...


class SinkShard(Protocol):
    """A running shard."""

    shard: Shard
    store: ShardStore
    delivered: Signal
    between_checkpoints: asyncio.Lock
    resends: list[Resend]

    @property
    def insights(self) -> InsightTable: ...
    @property
    def forgetter(self) -> Blanker: ...
    def stored_seq(self, incarnation: str) -> int: ...
    def run_after(self, incarnation: str, seq: int) -> Run | None: ...
    def feeder(self, key: str, lane: Lane) -> Member | None: ...
    def key_of(self, owed: Owed) -> str: ...
    def checkpoint_soon(self) -> None: ...
    async def checkpointed(self) -> None: ...
    async def confirm_ownership(self) -> None: ...
