"""The replica is a process's copy of the log in RocksDB, with the state that the log leads to.

`append` stores a batch, its changes to resources and subscriptions, and its index keys in one atomic write.
So all of these always agree with the head. The tables are:

    log                   last global_seq -> the packed batch (packing.py)
    state                 the head, resources, subscriptions and blocks of event ids (inventory.py)
    ids                   hash of an event id -> its sighting (event_ids.py)
    events_by_resource    resource key, place, global_seq -> whether the event created the resource
    session_events_by_id  hash of the event id alone, place, global_seq -> nothing, for all but Kessel's
    places                the directory of those two indexes (place_index.py)
    insights              the revisions and their indexes (insights.py)
    dead_letters          the embedded host's rejected records (dead_letters.py)
    meta                  marks, the floor, restores, the summaries of skimming.py, and the time index:
                          last stamp, last global_seq -> when the batch was written, and the log's size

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
from itertools import islice
from pathlib import Path

import msgspec

from tailwatch.pipeline.access.grants import EVERYTHING, Grants
from tailwatch.pipeline.access.places import is_among, place_key
from tailwatch.pipeline.basics.ordering import int_from_key, int_key, prefix_end
from tailwatch.pipeline.log.entries import (
    KESSEL,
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
    last_expired,
    removals,
)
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
from tailwatch.tables.log.place_index import (
    CREATION,
    OF_NAMES,
    OF_RESOURCES,
    PlaceIndex,
    directory_key,
    listing,
)
from tailwatch.tables.log.skimming import Skimmer
from tailwatch.tables.log.snapshots import Page, Snapshots
from tailwatch.tables.storage.database import Database, Durability, Writes
from tailwatch.tables.storage.marks import mark_writes, read_mark

_LOG, _META, _INSIGHTS, _LETTERS = "log", "meta", "insights", "dead_letters"
_HISTORY, _NAMES, _HISTORY_OF_FORMAT_1 = "events_by_resource", "session_events_by_id", "history"
_DIRECTORY = "places"
_TABLES = (STATE, IDS, _LOG, _HISTORY, _NAMES, _DIRECTORY, _HISTORY_OF_FORMAT_1, _META, _INSIGHTS, _LETTERS)
_FLOOR, _RESTORES, _TIMES = b"floor", b"restores", b"t"

_READ_ENTRIES = 500
_READ_BYTES = 1024 * 1024
_SNAPSHOT_PAGE = 1000
_SWEEP_IDS = 5000
_CACHED_BATCH_WORK, _TRIMMED_ENTRY_WORK = 10, 8
_MIGRATE_EVENTS = 20_000
log = logging.getLogger(__name__)


class Replica(InventoryTables):
    """Implements `Log` for readers, and `Inventory` for the sequencer."""

    def __init__(self, path: Path, durability: Durability, migrate: bool = True) -> None:
        """Without `migrate`, a directory of an earlier format is left unchanged, and can only be copied."""
        self.database = Database(path, _TABLES, durability)
        self._log, self._history, self._meta = (self.database[name] for name in (_LOG, _HISTORY, _META))
        self._by_resource = PlaceIndex(self._history, self.database[_DIRECTORY], OF_RESOURCES)
        self._by_name = PlaceIndex(self.database[_NAMES], self.database[_DIRECTORY], OF_NAMES)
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
        self._snapshots = Snapshots(self.state_table, self.database[_DIRECTORY])
        self._skimmer = Skimmer(self._log, self._meta)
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
        self.database.write({_META: mark_writes(marks)})

    def note_restore(self, restore: Restore) -> None:
        self.restores.append(restore)
        generation = mark_writes({"generation": (self.mark("generation") or 1) + 1})
        self.database.write({_META: [(_RESTORES, msgspec.json.encode(self.restores)), *generation]})

    def append(self, append: Append, **marks: int) -> None:
        """Store the next batch atomically, together with marks such as its offset in Kafka."""
        batch = append.batch
        insights = self.insights.with_indexes(append.insights)
        swept = self.blocks_swept_by(batch.head)
        self.database.write(
            {
                STATE: [*((key, None) for key in swept), *append.state],
                IDS: [*removals(self._ids, swept.values()), *append.ids],
                _INSIGHTS: insights,
                _LETTERS: append.letters,
                **self._index_writes(append, marks),
            }
        )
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

    def sweepable(self, draft: Draft) -> int:
        """The global_seq up to which this draft may delete expired event ids. It takes a few at a time.

        An id is also the index to its event, so it stays for as long as the log has the event.
        """
        blocks = blocks_between(self.state_table, draft.swept, self.floor)
        return last_expired(blocks, draft.remembers, _SWEEP_IDS + 2 * len(draft.accepted)) or draft.swept

    def blocks_swept_by(self, head: Head) -> dict[bytes, bytes]:
        if head.swept == self.head.swept:
            return {}
        return dict(blocks_between(self.state_table, self.head.swept, head.swept))

    def write_insights(self, writes: Writes, **marks: int) -> None:
        self.database.write({_INSIGHTS: self.insights.with_indexes(writes), _META: mark_writes(marks)})

    def take_purge(self) -> Callable[[], None] | None:
        """Return a job that rewrites the files, if they may hold forgotten text. Any thread may run it."""
        is_due, self.insights.has_dropped_text = self.insights.has_dropped_text, False
        return partial(self.database.purge, _INSIGHTS) if is_due and self.insights.through else None

    def trim_letters(self, rejected_before: int) -> bool:
        """Delete some of the dead letters that are too old, and return whether there were any."""
        if removals := self.letters.removals(rejected_before):
            self.database.write({_LETTERS: removals})
        return bool(removals)

    # A worker rebuilds its replica from Kafka with the next four methods, in this order.

    def clear(self) -> None:
        self.database.clear()
        self._recent, self._older = BatchCache(), BatchCache()
        self.reload()

    def restore(self, writes: Writes) -> None:
        """Apply writes from the changelog of `state`, and derive the ids and the directory from them."""
        blocks = {key: value for key, value in writes if key.startswith(BLOCKS)}
        swept = (self.state_table.get(key) for key, value in blocks.items() if value is None)
        added = (each for block in blocks.values() if block for each in from_block(block))
        ids, directory = [*removals(self._ids, filter(None, swept)), *added], []
        for key, stored in dict(writes).items():
            if key.startswith(RESOURCES):
                directory += _listing_of_row(key, self.state_table.get(key), None)
                directory += _listing_of_row(key, stored, b"")
        self.database.write({STATE: writes, IDS: ids, _DIRECTORY: directory})

    def backfill(self, append: Append, with_ids: bool) -> None:
        """Store a batch that the restored state already reflects.

        Set `with_ids` if the changelog is of format 1, which has no event ids.
        """
        ids: dict[str, Writes] = {STATE: as_blocks(append.ids), IDS: append.ids} if with_ids else {}
        writes = self._index_writes(append, {}) | ids
        writes[_DIRECTORY] = [*writes.get(_DIRECTORY, ()), *_places_left(append.events)]
        self.database.write(writes)

    def settle(self, **marks: int) -> None:
        """Finish a rebuild: load the head, and put the floor before the first stored batch."""
        self.reload()
        floor = next(
            (Packed(packed).first_global_seq - 1 for _, packed in self._log.scan(b"")), self.head.global_seq
        )
        self.database.write({_META: [(_FLOOR, int_key(floor)), *mark_writes(marks)]})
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
        global_seqs = self._by_name.newest_first(
            id_hash(event_id), grants.places, self.floor + 1, self.head.global_seq
        )
        yield from self._allowed(global_seqs, grants)

    def knows(self, key: bytes) -> bool:
        return self.state_table.get(RESOURCES + key) is not None or any(
            self._history.scan(key, prefix_end(key))
        )

    def global_seqs_of(self, keys: Iterable[bytes], position: int, count: int, grants: Grants) -> list[int]:
        """Find up to `count` visible, retained events of these resources, from `position` backwards."""
        found = (
            self._by_resource.newest_first(key, grants.places, self.earliest + 1, position) for key in keys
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
        page = Page(
            self._history if position < self.head.global_seq else None, self._entry_reader(), position, grants
        )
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

        The floor passes a whole batch at once. A large batch then leaves the indexes in several steps.
        """
        writes = defaultdict[str, list[tuple[bytes, bytes | None]]](list)
        floor, trimmed, work = self.floor, self.mark("trimmed"), 0
        trimmed = floor if trimmed is None else trimmed
        for key, stored in self._log.scan(int_key(trimmed + 1), int_key(max(position, floor) + 1)):
            packed = Packed(stored)
            floor = packed.head.global_seq
            writes[_META].append((_TIMES + int_key(packed.head.clock) + key, None))
            while trimmed < floor:
                entries, _ = packed.part(trimmed + 1 - packed.first_global_seq)
                for event in entries:
                    for name, indexed in self._index_keys_ending_with(event) if type(event) is Event else ():
                        writes[name].append((indexed, None))
                trimmed, work = entries[-1].global_seq, work + _TRIMMED_ENTRY_WORK * len(entries)
                if work + packed.work >= STEP_WORK:
                    break
            if trimmed == floor:
                writes[_LOG].append((key, None))
            if (work := work + packed.work) >= STEP_WORK:
                break
        if not writes:
            return False
        writes[_META] += self._skimmer.removals(self.floor, floor)
        writes[_META] += [(_FLOOR, int_key(floor)), *mark_writes({"trimmed": trimmed})]
        self.database.write(writes)
        self.floor, self.earliest = floor, max(floor, self.earliest)
        return True

    def _batch_ends(self, start: bytes = b"", reverse: bool = False) -> Iterator[tuple[bytes, int, int, int]]:
        for key, value in self._meta.scan(_TIMES + start, prefix_end(_TIMES), reverse):
            yield key, int_from_key(key[-8:]), int_from_key(value[:8]), int_from_key(value[8:])

    def _index_writes(self, append: Append, marks: dict[str, int]) -> dict[str, Writes]:
        batch = append.batch
        if not batch.entries:
            return {_META: mark_writes(marks)}
        last = int_key(batch.head.global_seq)
        self._written += len(append.packed)
        return {
            _LOG: [(last, append.packed)],
            **self._event_indexes(append.events),
            _META: [
                (
                    _TIMES + int_key(batch.head.clock) + last,
                    int_key(batch.written_at) + int_key(self._written),
                ),
                *self._skimmer.summarize(Packed(append.packed)),
                *mark_writes(marks),
            ],
        }

    def _event_indexes(self, events: list[Accepted]) -> dict[str, Writes]:
        history, names, directory = [], [], []
        for each in events:
            event = each.event
            before, now, global_seq = event.previous, event.resource, int_key(event.global_seq)
            history.append((each.key + each.place + global_seq, CREATION if before is None else b""))
            if before is None or before.workspace_id != now.workspace_id or before.type != now.type:
                directory += listing(each.key, each.place)
            if now.origin is not KESSEL and not event.seeded:
                name = id_hash(event.id)
                names.append((name + each.place + global_seq, b""))
                directory.append((directory_key(OF_NAMES, name, each.place), b""))
        return {_HISTORY: history, _NAMES: names, _DIRECTORY: directory}

    def _index_keys_ending_with(self, event: Event) -> Iterator[tuple[str, bytes]]:
        """Yield the table and key of each index entry that is deleted together with this event.

        A resource stays listed in a place while it lives there, or has later events there.
        """
        resource, global_seq = event.resource, event.global_seq
        key, place = resource.key(), place_key(resource.workspace_id, resource.type)
        yield _HISTORY, key + place + int_key(global_seq)
        left = _place_left(event)
        if left and not self._by_resource.has_any_after(key, left, global_seq):
            yield from ((_DIRECTORY, listed) for listed, _ in listing(key, left))
        if resource.origin is not KESSEL and not event.seeded:
            name = id_hash(event.id)
            yield _NAMES, name + place + int_key(global_seq)
            if not self._by_name.has_any_after(name, place, global_seq):
                yield _DIRECTORY, directory_key(OF_NAMES, name, place)

    def _list_live_resources(self) -> None:
        """Migrate from format 1, which had no directory. After a crash it starts again."""
        bounds, directory = (RESOURCES, prefix_end(RESOURCES)), self.database[_DIRECTORY]
        last = next(self.state_table.scan(*bounds, reverse=True), None)
        if last is None or directory.get(_listing_of_row(*last, b"")[0][0]) is not None:
            return
        log.info("migrating %s to the new format, which reads its resources once", self.database.path)
        rows = self.state_table.scan(*bounds)
        while writes := [
            each for row in islice(rows, _MIGRATE_EVENTS) for each in _listing_of_row(*row, b"")
        ]:
            self.database.write({_DIRECTORY: writes})

    def _index_again(self) -> None:
        """Migrate from format 1, whose indexes had no places. After a crash it resumes."""
        done = self.mark("migrated")
        if done is None:
            self.database.clear(IDS)
        log.info("migrating %s to the new format, which reads its log once", self.database.path)
        writes, count = defaultdict[str, list[tuple[bytes, bytes | None]]](list), 0
        for _, packed in self._log.scan(int_key((done or 0) + 1)):
            batch = Packed(packed).batch()
            events = accepted_in(batch)
            writes[_DIRECTORY] += _places_left(events)
            writes[_META] += self._skimmer.summarize(Packed(packed))
            ids = ids_in(batch, events)
            for name, items in (self._event_indexes(events) | {IDS: ids, STATE: as_blocks(ids)}).items():
                writes[name] += items
            count += len(events)
            if count >= _MIGRATE_EVENTS:
                writes[_META] += mark_writes({"migrated": batch.head.global_seq})
                self.database.write(writes)
                writes, count = defaultdict(list), 0
        writes[_META] += mark_writes({"migrated": self.head.global_seq})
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


def _place_left(event: Event) -> bytes | None:
    """The place that the resource left by this event, if it was deleted or moved."""
    now, before = event.resource, event.previous
    if event.operation == "deleted":
        return place_key(now.workspace_id, now.type)
    if before and (before.workspace_id != now.workspace_id or before.type != now.type):
        return place_key(before.workspace_id, before.type)
    return None


def _places_left(events: list[Accepted]) -> Writes:
    """List each resource in the place that it left, in case its earlier events were never indexed here."""
    left = ((each.key, _place_left(each.event)) for each in events)
    return [write for key, place in left if place for write in listing(key, place)]


def _listing_of_row(
    key: bytes, stored: bytes | None, value: bytes | None
) -> list[tuple[bytes, bytes | None]]:
    return listing(key[len(RESOURCES) :], place_key(*where_stored(stored)), value) if stored else []
