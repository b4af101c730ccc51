"""The replica is a process's copy of the log in RocksDB, with the state that the log leads to.

`append` stores a batch, its changes to resources and subscriptions, and its index keys in one atomic write.
So all of these always agree with the head. The tables are:

    log                   last global_seq -> the packed batch (packing.py)
    state                 the head, resources, subscriptions, and labels of blocks of event ids (inventory.py)
    ids                   hash of an event id -> its sighting (event_ids.py)
    events_by_resource    resource key, place, global_seq -> whether the event created the resource
    session_events_by_id  hash of the event id alone, place, global_seq -> nothing, for all but Kessel's
    places                the directory of those two indexes (place_index.py)
    insights              the revisions and their indexes (insights.py)
    dead_letters          the embedded host's rejected records (dead_letters.py)
    meta                  marks, the floor, restores, the summaries of skimming.py, the endings of
                          event_indexes.py, and the time index:
                          last stamp, last global_seq -> when the batch was written, and the log's size

`ids` and `events_by_resource` each have a second table, whose name ends in `_2` (generations.py).

Readers near the head share decoded batches from a cache. A reader further back who sees only some workspaces
skims the stored batches, and decodes little else. A read does a bounded amount of work.

Retention has two steps. `expire` moves `earliest`, where new readers start. Later, `trim` deletes the batches
and moves `floor`, below which nothing can be read.
"""

import logging
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from heapq import merge
from itertools import islice, takewhile
from pathlib import Path

import msgspec

from tailwatch.pipeline.access.grants import EVERYTHING, Grants
from tailwatch.pipeline.access.places import is_among, place_key
from tailwatch.pipeline.basics.ordering import int_from_key, int_key, prefix_end
from tailwatch.pipeline.log.entries import (
    Batch,
    Definition,
    Entry,
    Event,
    Head,
    Resource,
    Stop,
    Subscribe,
    Tick,
    Unsubscribe,
)
from tailwatch.pipeline.log.identity import id_hash
from tailwatch.pipeline.log.restores import Restore
from tailwatch.pipeline.sequencing.sequencer import Accepted, Draft, accepted_in
from tailwatch.tables.log.batch_cache import BatchCache, DecodedBatch, EntryReader
from tailwatch.tables.log.batches import Append
from tailwatch.tables.log.dead_letters import LetterTable
from tailwatch.tables.log.event_ids import (
    BLOCKS,
    as_blocks,
    blocks_between,
    from_block,
    ids_in,
    label_of,
    last_expired,
)
from tailwatch.tables.log.event_indexes import DIRECTORY, HISTORY, NAMES, EventIndexes
from tailwatch.tables.log.generations import META
from tailwatch.tables.log.insights import InsightTable
from tailwatch.tables.log.inventory import (
    DEFINITIONS,
    IDS,
    RESOURCES,
    STATE,
    STOPS,
    InventoryTables,
    where_stored,
)
from tailwatch.tables.log.packing import STEP_WORK, Packed
from tailwatch.tables.log.place_index import listing
from tailwatch.tables.log.skimming import Skimmer
from tailwatch.tables.log.snapshots import Page, Snapshots
from tailwatch.tables.storage.database import Database, Durability, Writes
from tailwatch.tables.storage.marks import mark_writes, read_mark
from tailwatch.tables.storage.options import Usage

_LOG, _INSIGHTS, _LETTERS, _HISTORY_OF_FORMAT_1 = "log", "insights", "dead_letters", "history"
_TABLES = (STATE, *IDS, _LOG, *HISTORY, NAMES, DIRECTORY, _HISTORY_OF_FORMAT_1, META, _INSIGHTS, _LETTERS)
_USAGES = {
    **dict.fromkeys(IDS, Usage(compresses=False, only_grows=True)),
    **dict.fromkeys(HISTORY, Usage(has_lookups=False, only_grows=True)),
    _LOG: Usage(has_lookups=False, compresses=False),
    NAMES: Usage(has_lookups=False),
    DIRECTORY: Usage(has_lookups=False),
}
_FLOOR, _RESTORES, _TIMES = b"floor", b"restores", b"t"

_READ_ENTRIES = 500
_READ_BYTES = 1024 * 1024
_SNAPSHOT_PAGE = 1000
_SWEEP_IDS = 5000
_CACHED_BATCH_WORK = 10
_TRIMMED_BATCHES = 200
_MIGRATE_EVENTS = 20_000
log = logging.getLogger(__name__)


class Replica(InventoryTables):
    """Implements `Log` for readers, and `Inventory` for the sequencer."""

    def __init__(self, path: Path, durability: Durability, migrate: bool = True) -> None:
        """Without `migrate`, a directory of an earlier format is left unchanged, and can only be copied."""
        self.database = Database(path, _TABLES, durability, _USAGES)
        self._log, self._meta = self.database[_LOG], self.database[META]
        # There are two caches, so that a long replay does not evict what the readers near the head share.
        self._recent, self._older = BatchCache(), BatchCache()
        self.insights = InsightTable(self.database[_INSIGHTS])
        self.letters = LetterTable(self.database[_LETTERS])
        """On a worker this stays empty, because its dead letters go to a topic."""
        super().__init__(self.database)
        if migrate:
            self._list_live_resources()
            for writes in self.insights.migration():
                self.database.write({_INSIGHTS: writes})
        if migrate and any(self.database[_HISTORY_OF_FORMAT_1].scan(b"")):
            self._index_again()

    def reload(self) -> None:
        super().reload()
        self._snapshots = Snapshots(self.state_table, self.database[DIRECTORY])
        self._skimmer, self._indexes = Skimmer(self._log, self._meta), EventIndexes(self.database)
        self._trimmed_to = b""
        """Where scans of the time index start, so that they need not pass the deleted keys."""
        self.floor = self.earliest = int_from_key(self._meta.get(_FLOOR) or int_key(0))
        self.restores = msgspec.json.decode(self._meta.get(_RESTORES) or b"[]", type=list[Restore])
        self._written = next((end for *_, end in self._batch_ends(reverse=True)), 0)
        stored = self.state_table.scan(DEFINITIONS, prefix_end(DEFINITIONS))
        self.definitions = {
            key[1:].decode(): msgspec.json.decode(value, type=Definition) for key, value in stored
        }
        stored = self.state_table.scan(STOPS, prefix_end(STOPS))
        self.stops = {key[1:].decode(): msgspec.json.decode(value, type=Stop) for key, value in stored}
        """The latest stop of each subscription. It is kept after a deletion, for shards that are behind."""
        self.last_stop = max((stop.global_seq for stop in self.stops.values()), default=0)

    def stop_of(self, definition: Definition) -> Stop | None:
        stop = self.stops.get(definition.key)
        return stop if stop and stop.covers(definition) else None

    def close(self) -> None:
        self.database.close()

    def mark(self, name: str) -> int | None:
        return read_mark(self._meta, name)

    def set_marks(self, **marks: int) -> None:
        self.database.write({META: mark_writes(marks)})

    def note_restore(self, restore: Restore) -> None:
        self.restores.append(restore)
        generation = mark_writes({"generation": (self.mark("generation") or 1) + 1})
        self.database.write({META: [(_RESTORES, msgspec.json.encode(self.restores)), *generation]})

    def append(self, append: Append, **marks: int) -> None:
        """Store the next batch atomically, together with marks such as its offset in Kafka."""
        batch = append.batch
        insights = self.insights.with_indexes(append.insights)
        swept, blocks = self.blocks_swept_by(batch.head), as_blocks(append.ids, whole=batch.head.format == 1)
        self.database.write(
            {
                STATE: [*swept, *blocks, *append.state],
                self._ids.newer: append.ids,
                _INSIGHTS: insights,
                _LETTERS: append.letters,
                **self._log_writes(batch, append.packed, self._indexes.writes(append.events), marks),
            }
        )
        if append.is_copy:
            self.note_copied(batch)
        else:
            self.note_appended(batch, append.events)
        for entry in batch.entries if len(append.events) < len(batch.entries) else ():
            if type(entry) is Subscribe:
                self.definitions[entry.definition.key] = entry.definition
            elif type(entry) is Unsubscribe:
                self.definitions.pop(entry.key, None)
            elif type(entry) is Stop and entry.cause:
                self.stops[entry.key], self.last_stop = entry, entry.global_seq
            elif type(entry) is Stop:
                self.stops.pop(entry.key, None)
        if batch.entries:
            self._recent.add(DecodedBatch(batch.entries, Packed(append.packed).size))
        if swept:
            self._ids.expire(batch.head.swept, batch.head.global_seq)

    def sweepable(self, draft: Draft) -> int:
        """The global_seq up to which this draft may delete expired event ids. It takes a few at a time.

        An id is also the index to its event, so it stays for as long as the log has the event.
        """
        blocks = blocks_between(self.state_table, draft.swept, self.floor)
        return last_expired(blocks, draft.remembers, _SWEEP_IDS + 2 * len(draft.accepted)) or draft.swept

    def blocks_swept_by(self, head: Head) -> Writes:
        """The writes that delete the blocks of event ids which the next head has swept."""
        if head.swept == self.head.swept:
            return []
        return [(key, None) for key, _ in blocks_between(self.state_table, self.head.swept, head.swept)]

    def write_insights(self, writes: Writes, **marks: int) -> None:
        self.database.write({_INSIGHTS: self.insights.with_indexes(writes), META: mark_writes(marks)})

    def take_purge(self) -> Callable[[], None] | None:
        """Return a job that rewrites the files, if they may hold forgotten text. Any thread may run it."""
        is_due, self.insights.has_dropped_text = self.insights.has_dropped_text, False
        return partial(self.database.purge, _INSIGHTS) if is_due and self.insights.through else None

    def take_compactions(self) -> list[Callable[[], None]]:
        """Return jobs that free the disk space of the indexes that have expired. Any thread may run them."""
        emptied = [*self._ids.take_emptied(), *self._indexes.history.take_emptied()]
        return [partial(self.database.compact, name) for name in emptied]

    def trim_letters(self, rejected_before: int) -> bool:
        """Delete some of the dead letters that are too old, and return whether there were any."""
        if removals := self.letters.removals(rejected_before):
            self.database.write({_LETTERS: removals})
        return bool(removals)

    # A worker rebuilds its replica from Kafka with the next five methods, in this order. A crash before
    # `settle` leaves no marks, so the worker starts again, and nothing until then needs the write-ahead log.

    def clear(self) -> None:
        self.database.clear()
        self._recent, self._older = BatchCache(), BatchCache()
        self.reload()

    def restore(self, writes: Writes) -> None:
        """Apply writes from the changelog of `state`, and index the event ids in them."""
        state, ids = dict(writes), list[tuple[bytes, bytes]]()
        for key, block in [each for each in state.items() if each[0].startswith(BLOCKS)]:
            if block:
                state[key] = label_of(block)
                ids += from_block(block)
        self.database.load({STATE: list(state.items()), self._ids.newer: ids})

    def list_resources(self) -> Iterator[None]:
        """List every live resource in the directory. It yields between steps."""
        for writes in self._listings():
            self.database.load({DIRECTORY: writes})
            yield

    def backfill(self, packed: bytes, with_ids: bool) -> None:
        """Store a batch that the restored state already reflects.

        Set `with_ids` if the changelog is of format 1, which has no event ids.
        """
        batch = Packed(packed).batch()
        events = accepted_in(batch) if with_ids else _placed(batch)
        writes = self._log_writes(batch, packed, self._indexes.writes(events, is_past=True), {})
        self.database.load(writes | self._ids_of_format_1(batch, events) if with_ids else writes)

    def settle(self, **marks: int) -> None:
        """Finish a rebuild: load the head, and put the floor before the first stored batch."""
        self.database.flush()
        self.reload()
        floor = next(
            (Packed(packed).first_global_seq - 1 for _, packed in self._log.scan(b"")), self.head.global_seq
        )
        self.database.write({META: [(_FLOOR, int_key(floor)), *mark_writes(marks)]})
        self.floor = self.earliest = floor

    def read(self, position: int) -> Sequence[Entry]:
        entries: list[Entry] = []
        size = 0
        while position < self.head.global_seq and len(entries) < _READ_ENTRIES and size < _READ_BYTES:
            batch = self._batch_with(position + 1)
            entries += batch.entries[position + 1 - batch.entries[0].global_seq :]
            size += batch.size
            position = entries[-1].global_seq
        return entries

    def read_in(self, position: int, goal: int, workspaces: Collection[str] | None) -> Sequence[Entry]:
        if position < goal and workspaces is not None and not self._cached(position + 1):
            assert position >= self.floor, "a reader must check the floor first"
            if skimmed := self._skimmer.read(position, goal, workspaces):
                return skimmed
        entries: list[Entry] = []
        work = size = stamp = 0
        while position < goal and work < STEP_WORK and len(entries) < _READ_ENTRIES and size < _READ_BYTES:
            if (batch := self._cached(position + 1)) is None:
                if work and workspaces is not None:
                    break  # the next call may be able to skim it
                batch = self._batch_with(position + 1)
                work += STEP_WORK * batch.size // (_READ_BYTES // 2) + 2 * len(batch.entries)
            first, room = batch.entries[0].global_seq, _READ_ENTRIES - len(entries)
            last = batch.entries[min(goal - first, len(batch.entries) - 1)]
            found = batch.between(position + 1 - first, last.global_seq + 1 - first, workspaces)
            if len(found) > room:
                found, last = found[:room], found[room - 1]
            entries += found
            position, stamp = last.global_seq, last.stamp
            size += batch.size * len(found) // len(batch.entries)
            work += _CACHED_BATCH_WORK + len(batch.entries) // 4
        if work and (not entries or entries[-1].global_seq < position):
            entries.append(Tick(position, stamp))
        return entries

    def entry(self, global_seq: int) -> Entry:
        assert global_seq > self.floor, "a reader must check the floor first"
        return self._entry_reader().entry(global_seq)

    def events_at(self, global_seqs: Iterable[int]) -> Iterator[Event]:
        reader = self._entry_reader()
        for global_seq in global_seqs:
            if (
                self.floor < global_seq <= self.head.global_seq
                and type(entry := reader.entry(global_seq)) is Event
            ):
                yield entry

    def event_named(self, event_id: str, session_id: str | None, grants: Grants) -> Event | None:
        """The latest event of Kessel, or of this session, with the id, if the grants allow it."""
        places, seen = grants.places, self.sighting(id_hash(event_id, session_id))
        return next(
            self._allowed([seen.global_seq] if seen and is_among(seen.place, places) else [], grants), None
        )

    def events_named(self, event_id: str, grants: Grants) -> Iterator[Event]:
        if event := self.event_named(event_id, None, grants):
            yield event
        global_seqs = self._indexes.by_name.newest_first(
            id_hash(event_id), grants.places, self.floor + 1, self.head.global_seq
        )
        yield from self._allowed(global_seqs, grants)

    def knows(self, key: bytes) -> bool:
        return self.state_table.get(RESOURCES + key) is not None or any(
            self._indexes.by_resource.newest_first(
                key, EVERYTHING.places, self.floor + 1, self.head.global_seq
            )
        )

    def global_seqs_of(self, keys: Iterable[bytes], position: int, count: int, grants: Grants) -> list[int]:
        """Find up to `count` visible, retained events of these resources, from `position` backwards."""
        found = (
            self._indexes.by_resource.newest_first(key, grants.places, self.earliest + 1, position)
            for key in keys
        )
        return list(islice(merge(*found, reverse=True), count))

    def events_of(self, key: bytes, position: int, count: int) -> list[Event]:
        return list(self.events_at(self.global_seqs_of([key], position, count, EVERYTHING)))

    def deleted_resource(self, key: bytes) -> Resource | None:
        return next((event.resource for event in self.events_of(key, self.head.global_seq, 1)), None)

    def position_at(self, time: int) -> int:
        for key, _ in self._meta.scan(_TIMES + int_key(time), prefix_end(_TIMES)):
            reader, last = self._entry_reader(), int_from_key(key[-8:])
            first = reader.batch_with(last).first_global_seq
            if reader.entry(first).stamp >= time:
                return first - 1
            return (
                bisect_left(range(last), time, first, key=lambda global_seq: reader.entry(global_seq).stamp)
                - 1
            )
        return self.head.global_seq

    def snapshot(
        self, position: int, start: bytes, grants: Grants
    ) -> tuple[Sequence[Resource], bytes | None]:
        if position == 0:
            return [], None
        history = self._indexes.history.tables_after(position) if position < self.head.global_seq else []
        page = Page(history, self._entry_reader(), position, grants)
        following = self._snapshots.fill(page, start, _SNAPSHOT_PAGE)
        return page.resources, following

    def expire(self, written_before: int, max_bytes: int | None = None) -> None:
        """Move `earliest` past the batches that are too old, or that the log has no room for."""
        fits_from = 0 if max_bytes is None else self._written - max_bytes
        stamp = self.entry(self.earliest).stamp if self.earliest > self.floor else 0
        for _, last, written_at, end in self._batch_ends(int_key(stamp) + int_key(self.earliest + 1)):
            if written_at >= written_before and end > fits_from:
                break
            self.earliest = last

    def trim(self, position: int) -> bool:
        """Do one short step of deleting the batches up to a position. Return False if none is left.

        The floor passes a whole batch at once. Its endings may then take several steps.
        """
        position = min(position, self.head.global_seq)  # during a rebuild the head is 0, so nothing goes
        ends = islice(self._batch_ends(), _TRIMMED_BATCHES)
        passed = {last: key for key, last, _, _ in takewhile(lambda end: end[1] <= position, ends)}
        floor = max(passed, default=self.floor)
        writes, is_finished = self._indexes.removals(floor)
        if passed:
            writes[_LOG] = [(int_key(last), None) for last in passed]
            writes[META] += [(key, None) for key in passed.values()]
            writes[META] += [*self._skimmer.removals(self.floor, floor), (_FLOOR, int_key(floor))]
        if not writes:
            return False
        self.database.write(writes)
        if passed:
            self.floor, self.earliest = floor, max(floor, self.earliest)
            self._trimmed_to = passed[floor][len(_TIMES) :]
        if is_finished:
            self._indexes.history.expire(floor, self.head.global_seq)
        return True

    def _batch_ends(self, start: bytes = b"", reverse: bool = False) -> Iterator[tuple[bytes, int, int, int]]:
        for key, value in self._meta.scan(_TIMES + max(start, self._trimmed_to), prefix_end(_TIMES), reverse):
            yield key, int_from_key(key[-8:]), int_from_key(value[:8]), int_from_key(value[8:])

    def _log_writes(
        self, batch: Batch, packed: bytes, indexed: dict[str, Writes], marks: dict[str, int]
    ) -> dict[str, Writes]:
        """Add the batch itself and the marks to the writes that index its events."""
        if not batch.entries:
            return {META: mark_writes(marks)}
        last = int_key(batch.head.global_seq)
        self._written += len(packed)
        time = _TIMES + int_key(batch.head.clock) + last, int_key(batch.written_at) + int_key(self._written)
        meta = [*indexed[META], time, *self._skimmer.summarize(Packed(packed)), *mark_writes(marks)]
        return indexed | {_LOG: [(last, packed)], META: meta}

    def _ids_of_format_1(self, batch: Batch, events: list[Accepted]) -> dict[str, Writes]:
        ids = ids_in(batch, events)
        return {STATE: as_blocks(ids), self._ids.newer: ids}

    def _list_live_resources(self) -> None:
        """Migrate from format 1, which had no directory. After a crash it starts again."""
        last = next(self.state_table.scan(RESOURCES, prefix_end(RESOURCES), reverse=True), None)
        if last is None or self.database[DIRECTORY].get(_listing_of_row(*last)[0][0]) is not None:
            return
        log.info("migrating %s to the new format, which reads its resources once", self.database.path)
        for writes in self._listings():
            self.database.write({DIRECTORY: writes})

    def _listings(self) -> Iterator[Writes]:
        rows = self.state_table.scan(RESOURCES, prefix_end(RESOURCES))
        while writes := [each for row in islice(rows, _MIGRATE_EVENTS) for each in _listing_of_row(*row)]:
            yield writes

    def _index_again(self) -> None:
        """Migrate from format 1, whose indexes had no places. After a crash it resumes."""
        done = self.mark("migrated")
        if done is None:
            self.database.clear(*IDS)
        log.info("migrating %s to the new format, which reads its log once", self.database.path)
        writes, count = defaultdict[str, list[tuple[bytes, bytes | None]]](list), 0
        for _, packed in self._log.scan(int_key((done or 0) + 1)):
            batch = Packed(packed).batch()
            events = accepted_in(batch)
            writes[META] += self._skimmer.summarize(Packed(packed))
            indexed = self._indexes.writes(events, is_past=True) | self._ids_of_format_1(batch, events)
            for name, items in indexed.items():
                writes[name] += items
            count += len(events)
            if count >= _MIGRATE_EVENTS:
                writes[META] += mark_writes({"migrated": batch.head.global_seq})
                self.database.write(writes)
                writes, count = defaultdict(list), 0
        writes[META] += mark_writes({"migrated": self.head.global_seq})
        self.database.write(writes)
        self.database.clear(_HISTORY_OF_FORMAT_1)

    def _allowed(self, global_seqs: Iterable[int], grants: Grants) -> Iterator[Event]:
        for event in self.events_at(global_seqs):
            if not event.seeded and grants.allow(event.resource.workspace_id, event.resource.type):
                yield event

    def _entry_reader(self) -> EntryReader:
        return EntryReader(self._log, self._cached)

    def _cached(self, global_seq: int) -> DecodedBatch | None:
        return self._recent.find(global_seq) or self._older.find(global_seq)

    def _batch_with(self, global_seq: int) -> DecodedBatch:
        """Return the cached batch with this entry, or else decode and cache the part that has it."""
        batch = self._cached(global_seq)
        if batch is None:
            assert global_seq > self.floor, "a reader must check the floor first"
            packed = self._entry_reader().batch_with(global_seq)
            batch = DecodedBatch(*packed.part(global_seq - packed.first_global_seq))
            self._older.add(batch)
        return batch


def _placed(batch: Batch) -> list[Accepted]:
    """A batch's events with just what the indexes need, which is neither the id's hash nor the JSON."""
    events = ((entry, entry.resource) for entry in batch.entries if type(entry) is Event)
    return [
        Accepted(event, now.key(), b"", place_key(now.workspace_id, now.type), b"") for event, now in events
    ]


def _listing_of_row(key: bytes, stored: bytes) -> Writes:
    return listing(key[len(RESOURCES) :], place_key(*where_stored(stored)))
