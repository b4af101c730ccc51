"""Remove what a shard has stored for sinks, subscriptions and grants that are gone.

A pump tidies up after a removed subscription, but only while its sink runs. And a sink that is missing from
the configuration may come back. So a route that is no longer in use keeps its records for as long as its
deliveries and parked deliveries are kept, and then loses them all.
"""

import logging
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from tailwatch.agents.host.expiry import Expiry
from tailwatch.agents.host.node import Node
from tailwatch.agents.host.slices import in_slices
from tailwatch.runtime.clock import wall_clock
from tailwatch.tables.shards.sink_ledger import Route, Section, messages_in

if TYPE_CHECKING:
    from tailwatch.agents.host.shard_runner import ShardRunner

_PAGE = 50
log = logging.getLogger(__name__)


class Leftovers:
    def __init__(self, node: Node, runner: "ShardRunner") -> None:
        self._node, self._runner, self._store, self._ledger = node, runner, runner.store, runner.store.ledger
        self._expiry = Expiry(node, runner)
        self._in_slices = partial(in_slices, node.scheduler, runner)

    async def remove(self) -> None:
        await self._expiry.remove_old_messages()
        await self._in_slices(None, self._end_cursors())
        abandoned: list[Route] = []
        await self._in_slices(None, self._find_abandoned(abandoned))
        for route in abandoned:
            principal = None if self._runner.stopped else self._ledger.principal_of(route)
            await self._in_slices(principal, self._erase(route))
        await self._in_slices(None, self._forget_incarnations())

    async def remove_grants(self) -> None:
        """Those that no subscription has, and that no stored delivery or message was made under."""
        stored, ledger, now = self._store.stored_grants, self._ledger, wall_clock()
        unused: set[bytes] = set()
        await self._in_slices(None, self._find_unused_grants(unused, since := self._oldest_run_time()))
        in_use: set[bytes] = set()
        for section in ledger.with_messages if unused else ():
            for route in section.all_routes():
                principal = None if self._runner.stopped else self._ledger.principal_of(route)
                await self._in_slices(principal, _note_grants(section, route, in_use))

        def remove() -> Iterator[None]:
            for digest in unused:
                if digest in in_use:
                    stored.renew(digest, now)  # so that they are not looked for again and again
                elif stored.is_unused_since(digest, since, now):
                    stored.remove(digest)
                yield

        await self._in_slices(None, remove())

    def _end_cursors(self) -> Iterator[None]:
        """Those that no pump moves, and whose deliveries have all expired."""
        store = self._store
        for sink, incarnation in [(sink, each) for sink, owed in store.owed.items() for each in owed]:
            owed = store.owed[sink].get(incarnation)
            if owed and owed.route not in store.busy and self._expiry.is_stalled(owed.route, owed.principal):
                run = store.deliveries.outline_after(incarnation, owed.sent)
                if run is None or run.first_seq > owed.last:
                    message = (
                        "sink %r never got deliveries %d to %d of subscription %r: retention has removed them"
                    )
                    log.error(message, sink, owed.sent + 1, owed.last, owed.subscription)
                    self._node.sink_counts[sink].lost += owed.last - owed.sent
                    self._ledger.requests.put(owed.route, b"skipped", self._runner.key_of(owed))
                    store.acknowledge(sink, incarnation, owed.last)
            yield

    def _find_abandoned(self, found: list[Route]) -> Iterator[None]:
        ledger, kept, now = self._ledger, self._node.settings.retention, wall_clock()
        fed = self._fed_routes()
        for route in {route for each in (*ledger.sections, ledger.unused) for route in each.all_routes()}:
            since = ledger.unused.get(route)
            is_empty = not any(section.size(route) for section in ledger.sections)
            if is_empty or (route.sink in self._node.sinks and (route in fed or not route.lineage)):
                ledger.unused.put(route, b"", None)
            elif since is None:
                ledger.unused.put(route, b"", now)
            elif now - since > max(kept.deliveries, kept.parked) and not ledger.parked.size(route):
                found.append(route)
            yield

    def _erase(self, route: Route) -> Iterator[None]:
        ledger = self._ledger
        for section in (*ledger.sections, ledger.unused):
            while route not in self._store.busy and (page := section.page(route, _PAGE)):
                for name, _ in page:
                    section.put(route, name, None)
                yield
        if key := self._fed_routes().get(route):  # if its sink comes back, that is told what the view holds
            ledger.requests.put(route, b"skipped", key)

    def _forget_incarnations(self) -> Iterator[None]:
        running = {member.definition.incarnation for member in self._runner.shard.members.values()}
        yield from self._store.deliveries.forget_incarnations(running)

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

    def _fed_routes(self) -> dict[Route, str]:
        """Each with the key of the subscription that feeds it."""
        return {
            Route(sink, member.definition.lineage): key
            for key, member in self._runner.shard.members.items()
            if member.stage != "stopped"
            for sink in member.definition.sinks
        }


def _note_grants(section: Section[Any], route: Route, digests: set[bytes]) -> Iterator[None]:
    start = b""
    while page := section.page(route, _PAGE, start):
        digests.update(each.grants for _, record in page for each in messages_in(record))
        start = page[-1][0] + b"\0"
        yield
