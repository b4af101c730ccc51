"""What the sequencer looks up: each resource's state, and the event ids that were seen."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import compress, islice

import msgspec

from tailwatch.pipeline.access.grants import Grants
from tailwatch.pipeline.log.entries import Batch, Head, Resource, Stop, Subscribe, Unsubscribe
from tailwatch.pipeline.sequencing.sequencer import Accepted, Sighting
from tailwatch.tables.log.event_ids import read_sighting
from tailwatch.tables.log.generations import Generations
from tailwatch.tables.storage.database import Database, Writes
from tailwatch.tables.storage.memory import budget

STATE, IDS = "state", ("ids", "ids_2")
"""`state` has a changelog. The ids need none, because they are rebuilt from the blocks in that one."""

HEAD = b"h"
RESOURCES = b"r"
DEFINITIONS = b"s"
STOPS = b"x"

_LARGEST_CACHED, _CACHED_OVERHEAD = 8192, 200
_TEXT = rb'(?:null|"(?:[^"\\]++|\\.)*+")'
# A stored resource begins with its id, type and workspace.
_TYPE_AND_WORKSPACE = re.compile(rb"\[%b,(%b,%b)" % (_TEXT, _TEXT, _TEXT)).match
_encode = msgspec.json.Encoder().encode
decode_resource = msgspec.json.Decoder(Resource).decode


class InventoryTables:
    """Implements the sequencer's `Inventory` over RocksDB, with a cache of recently changed resources."""

    def __init__(self, database: Database) -> None:
        self.state_table, self._ids = database[STATE], Generations(database, IDS)
        self.reload()

    def reload(self) -> None:
        self.head = self.stored_head()
        self._ids.reload()
        self._recent_resources: dict[bytes, bytes | None] = {}
        """The JSON of each resource: b"" if it is deleted, and None if it is too large to cache."""
        self._room, self._mean_size = budget().resource_cache, 0.0

    def note_appended(self, batch: Batch, events: list[Accepted]) -> None:
        """Update the head and the cache. A lookup in RocksDB costs about as much as decoding a record."""
        self.head, cache = batch.head, self._recent_resources
        if not events:
            return
        size = 0
        for each in events:
            key, stored = each.key, b"" if each.event.operation == "deleted" else each.resource
            if (length := len(stored)) <= _LARGEST_CACHED:
                cache[key] = stored
                size += length + len(key)
            else:
                cache[key] = None
                size += _LARGEST_CACHED + len(key)
        self._mean_size += (size / len(events) - self._mean_size) * min(1, len(events) / len(cache))
        if len(cache) * (self._mean_size + _CACHED_OVERHEAD) > self._room:
            self._recent_resources = dict(islice(cache.items(), len(cache) // 4 + 1, None))

    def note_copied(self, batch: Batch) -> None:
        """Update the head for another worker's batch. Only the sequencer needs the cache, so drop that."""
        self.head = batch.head
        self._recent_resources.clear()

    def stored_head(self) -> Head:
        stored = self.state_table.get(HEAD)
        return msgspec.json.decode(stored, type=Head) if stored else Head()

    def resource(self, key: bytes) -> tuple[Resource | None, bytes]:
        stored = self._recent_resources.get(key)
        if stored is None:
            stored = self.state_table.get(RESOURCES + key)
        return (decode_resource(stored), stored) if stored else (None, b"")

    def resources_between(self, start: bytes, stop: bytes) -> Iterator[tuple[bytes, Resource, int]]:
        for key, stored in self.state_table.scan(RESOURCES + start, RESOURCES + stop):
            yield key[len(RESOURCES) :], decode_resource(stored), len(stored)

    def visible_resource(self, key: bytes, grants: Grants) -> Resource | None:
        """Return a resource if the grants allow it. Decoding a hidden one would reveal it by timing."""
        stored = self.state_table.get(RESOURCES + key) or b""
        return decode_resource(stored) if grants.allow(*where_stored(stored)) and stored else None

    def sighting(self, id_hash: bytes) -> Sighting | None:
        for table in self._ids.tables_after(self.head.swept):
            if (stored := table.get(id_hash)) and (
                seen := read_sighting(stored)
            ).global_seq > self.head.swept:
                return seen
        return None

    def sightings(self, id_hashes: list[bytes]) -> dict[bytes, Sighting]:
        """The latest sighting of each of these ids that was seen and has not been swept, by hash."""
        found, swept = {}, self.head.swept
        for table in reversed(self._ids.tables_after(swept)):
            stored = table.get_many(id_hashes)
            for id_hash, value in compress(zip(id_hashes, stored, strict=True), stored):
                if value and (sighting := read_sighting(value)).global_seq > swept:
                    found[id_hash] = sighting
        return found


def where_stored(stored: bytes) -> tuple[str | None, str | None]:
    """The workspace and the type of a resource, without decoding the rest of it."""
    found = _TYPE_AND_WORKSPACE(stored)
    return _decode_where(found[1] if found else b"null,null")


@lru_cache(16_384)
def _decode_where(type_and_workspace: bytes) -> tuple[str | None, str | None]:
    resource_type, workspace = msgspec.json.decode(b"[%b]" % type_and_workspace)
    return workspace, resource_type


def state_writes(batch: Batch, events: list[Accepted]) -> Writes:
    """The batch's writes to `state`. The head is last, so a consumer that has it has all the rest."""
    writes = {
        RESOURCES + each.key: None if each.event.operation == "deleted" else each.resource for each in events
    }
    for entry in batch.entries if len(events) < len(batch.entries) else ():
        if type(entry) is Subscribe:
            writes[DEFINITIONS + entry.definition.key.encode()] = _encode(entry.definition)
        elif type(entry) is Unsubscribe:
            writes[DEFINITIONS + entry.key.encode()] = None
        elif type(entry) is Stop:
            writes[STOPS + entry.key.encode()] = _encode(entry) if entry.cause else None
    return [*writes.items(), (HEAD, _encode(batch.head))]
