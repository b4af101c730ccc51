"""An operator's commands while the service is down. They are written straight to the log."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager

import msgspec

from tailwatch.agents.audit.trail import AuditRecord, AuditTrail
from tailwatch.agents.host import roster
from tailwatch.agents.host.node import Node
from tailwatch.agents.host.sequencing.writer import LogWriter
from tailwatch.config.settings import Settings
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.basics.times import format_time
from tailwatch.pipeline.log.entries import FORMAT, Definition, JsonObject
from tailwatch.pipeline.sequencing.commands import decide
from tailwatch.pipeline.shards.member import Progress, progress_key
from tailwatch.pipeline.shards.shard import POSITION, shard_of
from tailwatch.runtime.clock import wall_clock
from tailwatch.tables.state.state_codec import decode_state


def without_access(settings: Settings) -> Settings:
    """Drop access control: whoever reaches the store needs no token, and the policy may be broken."""
    return settings.model_copy(update={"policy": None, "oidc": None, "kessel": None})


class OfflineStore(ABC):
    """A host's stored data, opened without running the host."""

    node: Node
    audit: AuditTrail

    @abstractmethod
    async def read_shard(self, number: int, keys: set[bytes]) -> Mapping[bytes, bytes | None]:
        """Read these keys of a shard's state, as of its last checkpoint."""

    @abstractmethod
    def writing(self) -> AbstractAsyncContextManager[LogWriter]:
        """Become the sequencer, with the replica at the end of the log."""

    async def list_subscriptions(self) -> list[JsonObject]:
        await self._audit("list")
        return roster.largest_first(await self._describe(list(self.node.replica.definitions.values())))

    async def change(
        self, action: roster.Action, name: str, principal: str | None, reason: str | None
    ) -> JsonObject:
        """Returns the subscription as it is afterwards, or as it was before it was deleted."""
        node = self.node
        definition = roster.find(node, name, principal)
        command = roster.command_for(action, definition, reason)
        if node.replica.head.format < FORMAT:
            message = "an earlier release wrote the log; start this release once, so that it is upgraded"
            raise TailwatchError("unsupported_version", message)
        await self._audit(action, definition)
        if action == "start" and (found := (await self._describe([definition]))[0])["state"] != "stopped":
            return found
        async with self.writing() as writer, writer.drafting() as draft:
            decide(draft, [command], node.replica, node.settings.quotas.subscriptions)
        if (answer := draft.answers[0]).code:
            raise TailwatchError(answer.code, answer.message)
        return roster.describe(node, node.replica.definitions.get(definition.key, definition))

    async def _describe(self, definitions: list[Definition]) -> list[JsonObject]:
        by_shard: dict[int, list[Definition]] = {}
        for definition in definitions:
            by_shard.setdefault(shard_of(definition.key, self.node.settings.shards), []).append(definition)
        described = []
        for number, some in by_shard.items():
            stored = await self.read_shard(number, {POSITION, *map(progress_key, some)})
            state = {key: decode_state(value) for key, value in stored.items() if value is not None}
            for definition in some:
                progress = state.get(progress_key(definition))
                progress = progress and msgspec.convert(progress, Progress)
                described.append(roster.describe(self.node, definition, progress, state.get(POSITION, 0)))
        return described

    async def _audit(self, action: str, definition: Definition | None = None) -> None:
        record = AuditRecord(format_time(wall_clock()), f"admin.{action}", None, f"uid:{os.getuid()}")
        record.as_of_seq = self.node.replica.head.global_seq
        if definition:
            record.subscription, record.owner = definition.name, definition.principal
        await self.audit.record(record)
