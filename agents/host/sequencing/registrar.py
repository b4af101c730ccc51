"""Keep the log's durable subscriptions in step with the configuration, the grants and the API.

Only the sequencer runs this, so workers whose files differ during a rollout do not fight.
"""

import asyncio
import os
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

from msgspec.structs import replace

from tailwatch.agents.host.sequencing.writer import LogWriter
from tailwatch.config.sinks import InsightSinkSettings
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.basics.times import format_time
from tailwatch.pipeline.log.entries import Definition
from tailwatch.pipeline.sequencing.commands import Command, Put, decide
from tailwatch.pipeline.sequencing.resubmission import Resubmission, Resubmitter

_POLL_SECONDS = 1
_EXPIRED_AT_ONCE = 1000
_REMOVED = "the subscription has stopped: its principal is no longer in the policy"


class Registrar:
    """Writes the entries that create, change and stop subscriptions, and expires old insights."""

    def __init__(self, writer: LogWriter) -> None:
        self._writer, self._node = writer, writer.node
        self._insights_checked_to = 0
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
            await self._finish_truncation()
            await self._expire_insights()
            await self._expire_stops()
            await access.changed.wait(_POLL_SECONDS)

    async def _finish_truncation(self) -> None:
        """Each batch deletes a page of a truncated source. This goes on with that when no records come."""
        while self._node.replica.head.truncation:
            async with self._writer.drafting():
                pass
            await asyncio.sleep(0)

    async def reconcile(self) -> None:
        """Bring the log's subscriptions in line with the configuration and the present grants."""
        node = self._node
        async with self._writer.drafting() as draft:
            self._reconciled, current = node.access.version, node.replica.definitions
            wanted = (self._granted(each) or current.get(each.key) for each in node.configured)
            draft.configure([each for each in wanted if each], current, os.urandom(16))
            for existing in current.values():
                if existing.configured:
                    continue
                kept_up = self._kept_up(self._granted(existing) or existing)
                if existing.is_outdated:
                    draft.subscribe(kept_up, existing, os.urandom(16))
                else:
                    draft.amend(kept_up, existing)
        await self._follow_principals()

    async def decide(
        self, commands: Sequence[Command | Resubmission], read_up_to: tuple[str, int, int] | None = None
    ) -> None:
        """Decide the commands, and write their effects and answers to the log.

        Resubmissions go first, in as many batches as they need. The commands' topic, partition and next
        offset are written last. If a crash comes before that, a repeated resubmission counts as a duplicate.
        """
        node = self._node
        resubmissions = [each for each in commands if isinstance(each, Resubmission)]
        await node.registries.ready([each.record for each in resubmissions])
        while resubmissions:
            async with self._writer.drafting() as draft:
                resubmitter = Resubmitter(draft, node.replica, node.sequencing)
                del resubmissions[: resubmitter.decide(resubmissions)]
        others = [each for each in commands if not isinstance(each, Resubmission)]
        async with self._writer.drafting() as draft:
            for command in others:
                if isinstance(command, Put):
                    command.definition = self._granted(command.definition) or command.definition
            decide(draft, others, node.replica, node.settings.quotas.subscriptions)
            if read_up_to:
                draft.read_up_to(*read_up_to)

    async def _follow_principals(self) -> None:
        """Stop the subscriptions of a principal that was removed, and start them again if it comes back."""
        replica, access = self._node.replica, self._node.access
        async with self._writer.drafting() as draft:
            for definition in replica.definitions.values():
                stop, is_removed = replica.stop_of(definition), access.is_removed(definition.principal)
                if is_removed and not stop:
                    draft.stop(definition.key, "principal_removed", _REMOVED)
                elif stop and stop.cause == "principal_removed" and not is_removed:
                    draft.start_again(definition, os.urandom(16))

    async def _expire_stops(self) -> None:
        """Remove each stop that no longer covers a subscription, and that every shard has passed."""
        replica = self._node.replica
        async with self._writer.drafting() as draft:
            for key, stop in replica.stops.items():
                definition = replica.definitions.get(key)
                if stop.global_seq < replica.floor and not (definition and stop.covers(definition)):
                    draft.stop(key, None)

    async def _expire_insights(self) -> None:
        """Remove each insight whose last revision is older than the retention, with all its revisions."""
        replica = self._node.replica
        async with self._writer.drafting() as draft:
            oldest_kept = format_time(max(0, draft.wall - self._node.settings.retention.insights))
            for revision in islice(replica.insights.after(self._insights_checked_to), _EXPIRED_AT_ONCE):
                if revision.insight["createdAt"] >= oldest_kept:
                    break
                self._insights_checked_to = revision.global_seq
                if replica.insights.revision(revision.id, revision.number + 1) is None:
                    draft.revisions += [(revision.id, number + 1, None) for number in range(revision.number)]

    def _granted(self, definition: Definition) -> Definition | None:
        """The definition with its principal's present grants, or None while those are unknown."""
        grants = self._node.access.current(definition.principal)
        return None if grants is None else replace(definition, grants=grants)

    def _kept_up(self, definition: Definition) -> Definition:
        """Remove the sinks that its principal has lost, and seal its secrets with the present key."""
        node, sealed = self._node, definition.sealed
        declared = node.settings.delivery_sinks
        sinks = (
            name
            for name in definition.sinks
            if name not in declared or definition.principal in declared[name].principals
        )
        if definition.query.startswith("from insights"):  # an edit may have made one of them an insight sink
            sinks = (name for name in sinks if not isinstance(declared.get(name), InsightSinkSettings))
        if sealed:
            with suppress(TailwatchError):  # if the key is really gone, the shard reports that
                sealed = node.keyring.seal_secrets(node.unseal(definition), definition.key)
        return replace(definition, sinks=tuple(sinks), sealed=sealed)
