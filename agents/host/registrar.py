"""Keep the log's durable subscriptions in step with the configuration, the grants and the API.

Only the sequencer runs this, so workers whose files differ during a rollout do not fight.
"""

import os
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from agents.host.writer import LogWriter
from pipeline.commands import Command, Put, decide
from pipeline.entries import Definition
from pipeline.errors import TailwatchError
from pipeline.sequencer import Draft

_LOOK_SECONDS = 1


class Registrar:
    def __init__(self, writer: LogWriter) -> None:
        self._writer, self._node = writer, writer.node
        self._reconciled: int | None = None

    async def run(self) -> None:
        access = self._node.access
        while True:
            if self._reconciled != access.version:
                await self.reconcile()
                continue
            for principal in {
                each.principal for each in (*self._node.replica.definitions.values(), *self._node.configured)
            }:
                access.current(principal)  # so that Kessel keeps being asked about them
            await access.changed.wait(_LOOK_SECONDS)

    async def reconcile(self) -> None:
        node = self._node
        async with self._writer.drafting() as draft:
            self._reconciled, current = node.access.version, node.replica.definitions
            wanted = (self._granted(each) or current.get(each.key) for each in node.configured)
            draft.configure([each for each in wanted if each], current, os.urandom(16))
            for existing in current.values():
                if not existing.configured:
                    draft.amend(self._kept_up(self._granted(existing) or existing), existing)

    def decide(self, draft: Draft, commands: Sequence[Command]) -> None:
        node = self._node
        for command in commands:
            if isinstance(command, Put):
                command.definition = self._granted(command.definition) or command.definition
        decide(draft, commands, node.replica.definitions, node.settings.quotas.subscriptions)

    def _granted(self, definition: Definition) -> Definition | None:
        """None while the authorizer has no answer."""
        grants = self._node.access.current(definition.principal)
        return None if grants is None else replace(definition, grants=grants)

    def _kept_up(self, definition: Definition) -> Definition:
        """Without the sinks that its principal has lost, and with its secrets under the present key."""
        node, sealed = self._node, definition.sealed
        declared = node.settings.sinks
        sinks = (
            name
            for name in definition.sinks
            if name not in declared or definition.principal in declared[name].principals
        )
        if sealed:
            with suppress(TailwatchError):  # its shard says so, if the key is really gone
                sealed = node.keyring.seal_secrets(node.unseal(definition), definition.key)
        return replace(definition, sinks=tuple(sinks), sealed=sealed)
