"""Remove what a shard has stored for sinks, subscriptions and grants that are gone.

A pump tidies up after a removed subscription, but only while its sink runs. A sink that is missing from the
configuration may also come back. So an unused lane keeps its records for as long as deliveries and parked
messages are retained, and then loses them all.
"""

import logging
from collections.abc import Iterator
from typing import Any

from tailwatch.agents.host.node import Node
from tailwatch.agents.host.shards.expiry import Expiry
from tailwatch.agents.host.shards.runner import ShardRunner
from tailwatch.runtime.clock import wall_clock
from tailwatch.tables.shards.fates import forget_spans, note_span
from tailwatch.tables.shards.sink_ledger import Fate, Lane, Section, messages_in

_PAGE = 50
_EDIT_GRACE = 60_000
"""The milliseconds within which an edited incarnation's last deliveries are stored."""
log = logging.getLogger(__name__)


class Leftovers:
    """Finds and removes the leftovers of one shard."""

    def __init__(self, node: Node, runner: ShardRunner) -> None:
        self._node, self._runner, self._store, self._ledger = node, runner, runner.store, runner.store.ledger
        self._expiry = Expiry(node, runner)

    async def remove(self) -> None:
        await self._expiry.remove_old_messages()
        await self._runner.in_slices(None, self._end_cursors())
        abandoned: list[Lane] = []
        await self._runner.in_slices(None, self._find_abandoned(abandoned))
        for lane in abandoned:
            principal = None if self._runner.stopped else self._ledger.principal_of(lane)
            await self._runner.in_slices(principal, self._erase(lane))
        await self._runner.in_slices(None, self._forget_incarnations())
        await self._runner.in_slices(None, self._forget_edits())
        await self._runner.in_slices(None, self._forget_fates())

    async def remove_grants(self) -> None:
        """Remove the grants that no subscription has, and that nothing stored was made under."""
        stored, ledger, now = self._store.stored_grants, self._ledger, wall_clock()
        unused: set[bytes] = set()
        await self._runner.in_slices(None, self._find_unused_grants(unused, since := self._oldest_run_time()))
        in_use: set[bytes] = set()
        for section in ledger.with_messages if unused else ():
            for lane in section.all_lanes():
                principal = None if self._runner.stopped else self._ledger.principal_of(lane)
                await self._runner.in_slices(principal, _note_grants(section, lane, in_use))

        def remove() -> Iterator[None]:
            for digest in unused:
                if digest in in_use:
                    stored.renew(digest, now)  # so that they are not looked for again and again
                elif stored.is_unused_since(digest, since, now):
                    stored.remove(digest)
                yield

        await self._runner.in_slices(None, remove())

    def _end_cursors(self) -> Iterator[None]:
        """End the cursors of stalled lanes whose deliveries have all expired."""
        store = self._store
        for sink, incarnation in [(sink, each) for sink, owed in store.owed.items() for each in owed]:
            owed = store.owed[sink].get(incarnation)
            if owed and owed.lane not in store.busy and self._expiry.is_stalled(owed.lane, owed.principal):
                run = store.deliveries.outline_after(incarnation, owed.sent)
                if run is None or run.first_seq > owed.last:
                    message = (
                        "sink %r never got deliveries %d to %d of subscription %r: retention has removed them"
                    )
                    log.error(message, sink, owed.sent + 1, owed.last, owed.subscription)
                    self._node.sink_counts[sink].lost += owed.last - owed.sent
                    self._ledger.requests.put(owed.lane, b"skipped", self._runner.key_of(owed))
                    note_span(
                        self._ledger, Lane(sink, incarnation), owed.sent + 1, owed.last, Fate("expired")
                    )
                    store.acknowledge(sink, incarnation, owed.last)
            yield

    def _find_abandoned(self, found: list[Lane]) -> Iterator[None]:
        ledger, kept, now = self._ledger, self._node.settings.retention, wall_clock()
        fed = self._fed_lanes()
        for lane in {lane for each in (*ledger.sections, ledger.unused) for lane in each.all_lanes()}:
            since = ledger.unused.get(lane)
            is_empty = not any(section.size(lane) for section in ledger.sections)
            if is_empty or (lane.sink in self._node.sinks and (lane in fed or not lane.lineage)):
                ledger.unused.put(lane, b"", None)
            elif since is None:
                ledger.unused.put(lane, b"", now)
            elif now - since > max(kept.deliveries, kept.parked) and not ledger.parked.size(lane):
                found.append(lane)
            yield

    def _erase(self, lane: Lane) -> Iterator[None]:
        ledger = self._ledger
        for section in (*ledger.sections, ledger.unused):
            while lane not in self._store.busy and (page := section.page(lane, _PAGE)):
                for name, _ in page:
                    section.put(lane, name, None)
                yield
        if key := self._fed_lanes().get(lane):  # reconcile the sink if it comes back
            ledger.requests.put(lane, b"skipped", key)

    def _forget_incarnations(self) -> Iterator[None]:
        running = {member.definition.incarnation for member in self._runner.shard.members.values()}
        yield from self._store.deliveries.forget_incarnations(running)

    def _forget_edits(self) -> Iterator[None]:
        edits, before = self._ledger.edits, wall_clock() - _EDIT_GRACE
        for lane in edits.all_lanes():
            for name, ended in edits.page(lane, _PAGE):
                if ended.at < before and not self._store.deliveries.last_seq(ended.incarnation):
                    edits.put(lane, name, None)
            yield

    def _forget_fates(self) -> Iterator[None]:
        """Remove the fates of deliveries that have expired, or that no subscription can list any more."""
        ledger, shard = self._ledger, self._runner.shard
        places = ledger.fates.all_lanes()
        listed = {member.definition.incarnation for member in shard.members.values()}
        listed |= {old.incarnation for old, _ in shard.redefined}
        listed |= {
            each.incarnation for lane in ledger.edits.all_lanes() for _, each in ledger.edits.items(lane)
        }
        for place in places:
            if (incarnation := place.lineage) in listed:
                oldest = self._store.deliveries.outline_after(incarnation, 0)
                expired = oldest.first_seq - 1 if oldest else self._runner.stored_seq(incarnation)
                while forget_spans(ledger, place, expired):
                    yield
            while incarnation not in listed and (page := ledger.fates.page(place, _PAGE)):
                for name, _ in page:
                    ledger.fates.put(place, name, None)
                yield
            yield

    def _find_unused_grants(self, found: set[bytes], since: int) -> Iterator[None]:
        stored, digest, now = self._store.stored_grants, b"", wall_clock()
        present = {member.definition.grants.digest() for member in self._runner.shard.members.values()}
        while digest := stored.digest_after(digest) or b"":
            if digest not in present and stored.is_unused_since(digest, since, now):
                found.add(digest)
            yield

    def _oldest_run_time(self) -> int:
        times = map(self._store.deliveries.oldest_time, self._store.deliveries.sizes())
        return min([wall_clock(), *(time for time in times if time is not None)])

    def _fed_lanes(self) -> dict[Lane, str]:
        """The lanes that a subscription feeds, each with that subscription's key."""
        return {
            Lane(sink, member.definition.lineage): key
            for key, member in self._runner.shard.members.items()
            if member.stage != "stopped"
            for sink in member.definition.sinks
        }


def _note_grants(section: Section[Any], lane: Lane, digests: set[bytes]) -> Iterator[None]:
    start = b""
    while page := section.page(lane, _PAGE, start):
        digests.update(each.grants for _, record in page for each in messages_in(record))
        start = page[-1][0] + b"\0"
        yield
