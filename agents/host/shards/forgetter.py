"""Remove a forgotten insight's text from what one shard has stored for its readers and sinks.

The text is blanked whenever it is read, so none goes out once this worker has the entry that forgets it. A
sweep then rewrites what is stored. Subscriptions clean their own state when they reach that entry.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from tailwatch.agents.host.node import Node
from tailwatch.agents.sinks.text.wording import describe, without_content
from tailwatch.pipeline.insights.forgetting import blank, last_forgotten, reads_text
from tailwatch.pipeline.output.deliveries import Delivery, Shown, decode_delivery
from tailwatch.pipeline.shards.shard import Shard
from tailwatch.runtime.scheduler import Principal
from tailwatch.tables.shards.runs import Run, StoredEdit
from tailwatch.tables.shards.shard_store import ShardStore
from tailwatch.tables.shards.sink_ledger import Burst, Lane, OpenAlert, Outgoing, Section

InSlices = Callable[[Principal, Iterator[object]], Awaitable[None]]
_POLL_SECONDS = 1


class Forgetter:
    """Blanks forgotten text in one shard's runs and messages."""

    def __init__(self, node: Node, shard: Shard, store: ShardStore) -> None:
        self._node, self._shard, self._store = node, shard, store
        self._insights = node.replica.insights
        self._columns = {
            member.definition.incarnation: member.channel.text_columns
            for member in shard.members.values()
            if member.channel.text_columns
        }
        """The columns with text, by incarnation. Runs and messages of format 1 do not name them."""
        self._has_met_text = False

    def may_hold_text(self, incarnation: str) -> bool:
        return incarnation in self._columns or self._store.deliveries.has_text(incarnation)

    def blanked_run(self, run: Run) -> Run:
        columns = run.text_columns or self._columns.get(run.incarnation)
        if not columns or last_forgotten(self._insights) <= self._store.forgotten_through:
            return run
        if run.chain:
            edits = [[self._blanked_edit(edit, columns) for edit in each] for each in run.edits]
            return run if edits == run.edits else replace(run, edits=edits)
        blanked = [
            self._blanked(each, shown, columns) for each, shown in zip(run.deliveries, run.shown, strict=True)
        ]
        if not any(blanked):
            return run
        deliveries = [new or old for new, old in zip(blanked, run.deliveries, strict=True)]
        return replace(run, deliveries=deliveries, text_columns=columns)

    def blanked(self, outgoing: Outgoing) -> Outgoing:
        columns = outgoing.text_columns or self._columns.get(outgoing.incarnation)
        if not columns or not (latest := last_forgotten(self._insights)):
            return outgoing
        if outgoing.kind == "notice":  # a digest quotes its alerts
            return without_content(outgoing) if latest > self._store.forgotten_through else outgoing
        if (delivery := self._blanked(outgoing.delivery, outgoing.shown, columns)) is None:
            return outgoing
        outgoing, before = replace(outgoing, delivery=delivery), outgoing.alert
        if before:
            definition = self._node.replica.definitions.get(outgoing.key)
            asked = definition.alert if definition else None
            worded = describe(outgoing, decode_delivery(delivery), asked, {})
            outgoing.alert = replace(worded, key=before.key, since=before.since, held_back=before.held_back)
        return outgoing

    async def run(self, checkpointed: Callable[[], Awaitable[None]], in_slices: InSlices) -> None:
        shard, store = self._shard, self._store
        while True:
            latest = last_forgotten(self._insights)
            if store.forgotten_through < latest <= shard.front:
                await checkpointed()
                running = (member.running for member in shard.members.values())
                held_text = any(each and reads_text(each.program) for each in running)
                held_text |= await self._sweep(in_slices)
                store.note_forgotten(latest, held_text)
                await checkpointed()
            if purge := store.take_purge():
                await asyncio.to_thread(purge)
            await asyncio.sleep(_POLL_SECONDS)

    async def _sweep(self, in_slices: InSlices) -> bool:
        """Rewrite the stored runs and messages. Returns whether any of them may have held text."""
        store, self._has_met_text = self._store, False
        for incarnation in {*self._columns, *store.deliveries.incarnations_with_text()}:
            if first := store.deliveries.stored_after(incarnation, 0):
                self._has_met_text = True
                await in_slices(first.principal, self._sweep_runs(incarnation))
        ledger = store.ledger
        for section in ledger.with_messages:
            for lane in section.all_lanes():
                principal = ledger.principal_of(lane)
                await in_slices(principal, self._sweep_lane(section, lane))
        return self._has_met_text

    def _sweep_runs(self, incarnation: str) -> Iterator[None]:
        deliveries, seq = self._store.deliveries, 0
        while run := deliveries.stored_after(incarnation, seq):
            if (blanked := self.blanked_run(run)) is not run:
                deliveries.rewrite(blanked)
            seq = run.last_seq
            yield

    def _sweep_lane(self, section: Section[Any], lane: Lane) -> Iterator[None]:
        for name, _ in section.items(lane):
            record = section.get(lane, name)  # the pump may have changed it meanwhile
            if record and self._blank_record(record):
                section.put(lane, name, record)
                self._has_met_text = True
            yield

    def _blank_record(self, record: Any) -> bool:
        before = replace(record)
        if isinstance(record, Burst):
            record.first = [self.blanked(each) for each in record.first]
        elif isinstance(record, OpenAlert):
            record.latest = self.blanked(record.latest)
        else:
            record.outgoing = self.blanked(record.outgoing)
        return bool(record != before)

    def _blanked(self, stored: Raw, shown: Shown | None, columns: Sequence[str]) -> Raw | None:
        delivery = decode_delivery(stored)
        return Raw(msgspec.json.encode(delivery)) if blank(delivery, shown, columns, self._insights) else None

    def _blanked_edit(self, edit: StoredEdit, columns: Sequence[str]) -> StoredEdit:
        if edit.is_removal:
            return edit
        holder = Delivery("", 0, None, "live", "row", msgspec.json.decode(edit.row))
        is_blanked = blank(holder, edit.source and [edit.source], columns, self._insights)
        return replace(edit, row=Raw(msgspec.json.encode(holder.row))) if is_blanked else edit
