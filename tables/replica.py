"""A local copy of the log, with the state that it leads to and the indexes over it."""

from collections import OrderedDict
from collections.abc import Iterator, Sequence
from heapq import merge
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple

import msgspec

from pipeline.entries import Batch, Definition, Entry, Event, Resource, Subscribe, Unsubscribe
from pipeline.ordering import int_from_key, int_key, prefix_end
from pipeline.sequencer import id_hash
from tables.database import Database, Durability, Writes
from tables.inventory import (
    DEFINITIONS,
    IDS,
    RESOURCES,
    STATE,
    InventoryTables,
    decode_resource,
    id_writes,
    state_writes,
)

_LOG, _HISTORY, _META = "log", "history", "meta"
# log:      last seq            -> the batch
# history:  resource key, seq   -> nothing
# meta:     these keys, and under _TIMES: last stamp, last seq -> when the batch was written
_FLOOR, _TIMES, _MARKS = b"floor", b"t", b"m"

_READ_ENTRIES = 500
_READ_BYTES = 8 * 1024 * 1024
_DECODED_BYTES = 8 * 1024 * 1024
_SNAPSHOT_PAGE = 1000
_TRIM_ENTRIES = 5000

_encode = msgspec.json.Encoder().encode
decode_batch = msgspec.json.Decoder(Batch).decode


class Append(NamedTuple):
    """A batch in the forms in which it is stored."""

    batch: Batch
    packed: bytes
    state: Writes

    @classmethod
    def of(cls, batch: Batch, packed: bytes | None = None) -> "Append":
        return cls(batch, packed or _encode(batch), state_writes(batch))


class _Decoded(NamedTuple):
    entries: list[Entry]
    size: int


class Replica(InventoryTables):
    def __init__(self, path: Path, durability: Durability) -> None:
        self._database = Database(path, (STATE, IDS, _LOG, _HISTORY, _META), durability)
        self._log, self._history, self._meta = (self._database[name] for name in (_LOG, _HISTORY, _META))
        self._decoded: OrderedDict[int, _Decoded] = OrderedDict()
        """Recent batches by first seq, so that all readers near the head share one decoding."""
        self._decoded_bytes = 0
        super().__init__(self._database)

    def reload(self) -> None:
        super().reload()
        self.floor = int_from_key(self._meta.get(_FLOOR) or int_key(0))
        stored = self.state_table.scan(DEFINITIONS, prefix_end(DEFINITIONS))
        self.definitions = {
            key[1:].decode(): msgspec.json.decode(value, type=Definition) for key, value in stored
        }

    def close(self) -> None:
        self._database.close()

    def mark(self, name: str) -> int | None:
        """A number that the host stored with a write, such as its offset in a topic."""
        stored = self._meta.get(_MARKS + name.encode())
        return None if stored is None else int_from_key(stored)

    def append(self, append: Append, **marks: int) -> None:
        batch = append.batch
        self._database.write({STATE: append.state, **self._index_writes(append, marks)})
        self.head = batch.head
        for entry in batch.entries:
            if type(entry) is Subscribe:
                self.definitions[entry.definition.name] = entry.definition
            elif type(entry) is Unsubscribe:
                self.definitions.pop(entry.name, None)
        if batch.entries:
            self._remember(_Decoded(batch.entries, len(append.packed)))

    # Filling an empty replica: clear, restore the state, backfill the entries up to its head, settle.

    def clear(self) -> None:
        self._database.clear()
        self._decoded.clear()
        self._decoded_bytes = 0
        self.reload()

    def restore(self, writes: Writes) -> None:
        self._database.write({STATE: writes})

    def backfill(self, batch: Batch, packed: bytes) -> None:
        self._database.write(self._index_writes(Append(batch, packed, ()), {}))

    def settle(self, **marks: int) -> None:
        self.reload()
        floor = next(
            (decode_batch(packed).entries[0].seq - 1 for _, packed in self._log.scan(b"")), self.head.seq
        )
        self._database.write({_META: [(_FLOOR, int_key(floor)), *_mark_writes(marks)]})
        self.floor = floor

    def read(self, position: int) -> Sequence[Entry]:
        entries: list[Entry] = []
        size = 0
        while position < self.head.seq and len(entries) < _READ_ENTRIES and size < _READ_BYTES:
            batch = self._batch_with(position + 1)
            entries += batch.entries[position + 1 - batch.entries[0].seq :]
            size += batch.size
            position = entries[-1].seq
        return entries

    def entry(self, seq: int) -> Entry:
        entries = self._batch_with(seq).entries
        return entries[seq - entries[0].seq]

    def position_at(self, time: int) -> int:
        for key, _ in self._meta.scan(_TIMES + int_key(time), prefix_end(_TIMES)):
            entries = self._batch_with(int_from_key(key[-8:])).entries
            return next(entry.seq for entry in entries if entry.stamp >= time) - 1
        return self.head.seq

    def snapshot(self, position: int, start: bytes) -> tuple[Sequence[Resource], bytes | None]:
        """The table as it is, with each resource's first later event undone."""
        if position == 0:
            return [], None
        rows = (
            (key[1:], 1, value)
            for key, value in self.state_table.scan(RESOURCES + start, prefix_end(RESOURCES))
        )
        later = self._first_events_after(position, start) if position < self.head.seq else ()
        resources: list[Resource] = []
        undone, size = [], 0
        for count, (key, versions) in enumerate(groupby(merge(later, rows), key=lambda version: version[0])):
            if count == _SNAPSHOT_PAGE or size > _READ_BYTES:
                following: bytes | None = key
                break
            _, is_row, value = next(versions)
            size += len(value)
            if is_row:
                resources.append(decode_resource(value))
            else:
                undone.append(int_from_key(value))
        else:
            following = None
        for seq in sorted(undone):  # in log order, so that each batch is decoded once
            event = self.entry(seq)
            if isinstance(event, Event) and event.previous:
                resources.append(event.previous)
        return sorted(resources, key=Resource.key) if undone else resources, following

    def trim(self, written_before: int, needed_from: int) -> bool:
        """Drop some old batches, but no entry after `needed_from`. Returns whether any were dropped."""
        writes: dict[str, list[tuple[bytes, bytes | None]]] = {_LOG: [], _HISTORY: [], _META: [], IDS: []}
        floor = self.floor
        for key, written_at in self._meta.scan(_TIMES, prefix_end(_TIMES)):
            last = int_from_key(key[-8:])
            if (
                int_from_key(written_at) >= written_before
                or last > needed_from
                or floor - self.floor > _TRIM_ENTRIES
            ):
                break
            for event in decode_batch(self._log.get(int_key(last)) or b"").entries:
                if isinstance(event, Event):
                    writes[_HISTORY].append((_history_key(event), None))
                    identity = id_hash(event.id, event.resource.is_session)
                    if (seen := self.sighting(identity)) and seen.seq == event.seq:
                        writes[IDS].append((identity, None))
            writes[_LOG].append((int_key(last), None))
            writes[_META].append((key, None))
            floor = last
        if floor == self.floor:
            return False
        writes[_META].append((_FLOOR, int_key(floor)))
        self._database.write(writes)
        self.floor = floor
        return True

    def _index_writes(self, append: Append, marks: dict[str, int]) -> dict[str, Writes]:
        batch = append.batch
        if not batch.entries:
            return {_META: _mark_writes(marks)}
        last = int_key(batch.head.seq)
        return {
            IDS: id_writes(batch),
            _LOG: [(last, append.packed)],
            _HISTORY: [(_history_key(entry), b"") for entry in batch.entries if type(entry) is Event],
            _META: [
                (_TIMES + int_key(batch.head.clock) + last, int_key(batch.written_at)),
                *_mark_writes(marks),
            ],
        }

    def _first_events_after(self, position: int, start: bytes) -> Iterator[tuple[bytes, int, bytes]]:
        after = int_key(position)
        keys = (key for key, _ in self._history.scan(start))
        for resource, events in groupby(keys, key=lambda key: key[:-8]):
            for key in islice((key for key in events if key[-8:] > after), 1):
                yield resource, 0, key[-8:]

    def _batch_with(self, seq: int) -> _Decoded:
        if seq in self._decoded:
            return self._decoded[seq]
        for batch in islice(reversed(self._decoded.values()), 4):
            if batch.entries[0].seq <= seq <= batch.entries[-1].seq:
                return batch
        assert seq > self.floor, "a reader must check the floor first"
        _, packed = next(self._log.scan(int_key(seq)))
        return self._remember(_Decoded(decode_batch(packed).entries, len(packed)))

    def _remember(self, batch: _Decoded) -> _Decoded:
        replaced = self._decoded.pop(batch.entries[0].seq, None)
        self._decoded_bytes += batch.size - (replaced.size if replaced else 0)
        while self._decoded and self._decoded_bytes > _DECODED_BYTES:
            self._decoded_bytes -= self._decoded.popitem(last=False)[1].size
        self._decoded[batch.entries[0].seq] = batch
        return batch


def _history_key(event: Event) -> bytes:
    return event.resource.key() + int_key(event.seq)


def _mark_writes(marks: dict[str, int]) -> Writes:
    return [(_MARKS + name.encode(), int_key(value)) for name, value in marks.items()]
