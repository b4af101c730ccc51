"""The `debezium` source, whose records are the changes of one table's rows.

A connector that restarts sends its latest changes again, at new offsets. So a change is known by its key, its
operation and its position in the database's log, and each change that is accepted leaves an event, even a
hidden one, by which its repeat is recognised.

Four kinds of record cannot be understood alone, and are completed in `settle`:

- A row may have a placeholder for a large value that did not change. The stored value takes its place.
- A change of key comes as a delete and a create. The create's placeholders refer to the deleted row.
- An update may change a column of the source's own `id`. The row's old resource is then deleted.
- A tombstone has no position, so a repeated one would delete a row that has since been made again. One that
  follows its delete is therefore skipped. Any other is all that compaction has left of a delete.
"""

from base64 import b64encode
from hashlib import blake2b, md5
from typing import Any
from uuid import UUID

import msgspec

from tailwatch.pipeline.basics.times import EARLIEST, LATEST
from tailwatch.pipeline.basics.values import same_json
from tailwatch.pipeline.decoding.prepared import PreparedState
from tailwatch.pipeline.decoding.recognition import is_heartbeat
from tailwatch.pipeline.decoding.records import Known, Record, Report, UnreadableError, excerpt
from tailwatch.pipeline.log.entries import JsonObject, LastDelete, Resource
from tailwatch.pipeline.output.templates import as_text
from tailwatch.pipeline.sources.avro import schema_id
from tailwatch.pipeline.sources.declared import (
    DeclaredSource,
    Replacement,
    id_of_key,
    place_in_topic,
    sent_at,
)
from tailwatch.pipeline.sources.logical_types import PLACEHOLDER
from tailwatch.pipeline.sources.mapping import Mapping, checked_name

# The fields of `source` that give a change's position, for PostgreSQL, MySQL, SQL Server and Db2, and Oracle.
_POSITION = ("lsn", "file", "pos", "row", "commit_lsn", "change_lsn", "event_serial_no", "scn")
_OLD_KEY_HEADER = "__debezium.oldkey"

_TEXT = PLACEHOLDER
_BYTES = _TEXT.encode()
_TEXT_PLACEHOLDERS = {_TEXT, b64encode(_BYTES).decode(), _BYTES.hex(), f'{{"{_TEXT}":"{_TEXT}"}}'}
"""Those of text and JSON, of bytea in base64 and in hex, and of hstore as JSON."""
_OTHER_PLACEHOLDERS = [
    *([text] for text in _TEXT_PLACEHOLDERS),
    [str(UUID(bytes=md5(_BYTES, usedforsecurity=False).digest(), version=3))],
    list(_BYTES),
    {_TEXT: _TEXT},
]
"""Those of arrays of the above, of UUIDs and of numbers, dates or times, and of hstore as a map."""


def _is_placeholder(value: Any) -> bool:
    if type(value) is str:
        return value in _TEXT_PLACEHOLDERS
    return isinstance(value, list | dict) and value in _OTHER_PLACEHOLDERS


class _Change(Replacement, kw_only=True, gc=False):
    mapping: Mapping
    partition: str
    """The source's name and the record's partition, under which its last delete is noted."""
    position: str = ""

    def prepared(self, record: Record) -> PreparedState | None:
        return None


class _Row(_Change, kw_only=True, gc=False):
    """An insert, an update, or a row of a snapshot."""

    before: JsonObject
    old_id: str | None
    """The id that the row had, if the record says that its key has changed."""
    lacks_key: bool
    """Whether its key is in Avro and could not be read, perhaps because the schema has yet to be fetched."""
    renamed: Resource | None = None
    """The stored resource that this update gives another id."""

    def displaced(self) -> Resource | None:
        return self.renamed

    def settle(self, known: Known) -> bool:
        row = self.resource.data or {}
        self.renamed = self._renamed(known)
        if unchanged := [name for name, value in row.items() if _is_placeholder(value)]:
            earlier = self.renamed or self._earlier_state(known)
            values = self.before | ((earlier and earlier.data) or {})
            row |= {
                name: None if _is_placeholder(values.get(name)) else values.get(name) for name in unchanged
            }
        self.mapping.describe(self.resource, row)
        return super().settle(known)

    def prepared(self, record: Record) -> PreparedState | None:
        row = self.resource.data or {}
        if self.lacks_key or self._former() or any(map(_is_placeholder, row.values())):
            return None
        self.mapping.describe(self.resource, row)
        return Replacement.prepared(self, record)

    def _former(self) -> Resource | None:
        """The resource that `before` names, if that has another id."""
        own_id = self.before and self.mapping.id and self.mapping.id.try_fill(self.before)
        old = self.mapping.resource(own_id) if own_id else None
        return old if old and old.id != self.resource.id else None

    def _renamed(self, known: Known) -> Resource | None:
        """Only a resource that holds `before` counts: in a swap of ids, another row has taken its place."""
        if (old := self._former()) is None:
            return None
        stored = known.state_of(old.key())
        data = (stored and stored.data) or {}
        shared = (name for name in data.keys() & self.before.keys() if not _is_placeholder(self.before[name]))
        return stored if all(same_json(data[name], self.before[name]) for name in shared) else None

    def _earlier_state(self, known: Known) -> Resource | None:
        old_id, last = self.old_id, known.last_deletes.get(self.partition)
        if last and self.operation == "created" and self.position and last.position == self.position:
            old_id = last.id
        if old_id is None:
            return known.state_of(self.resource.key())
        return known.last_state_of(Resource(old_id, origin=self.mapping.name).key())


class _Delete(_Change, kw_only=True, gc=False):
    def settle(self, known: Known) -> bool:
        known.last_deletes[self.partition] = LastDelete(self.resource.id, self.position)
        return super().settle(known)


class _Tombstone(_Change, kw_only=True, gc=False):
    def settle(self, known: Known) -> bool:
        last = known.last_deletes.get(self.partition)
        if last and last.id == self.resource.id and last.awaits_tombstone:
            known.last_deletes[self.partition] = LastDelete(last.id, last.position, awaits_tombstone=False)
            return False
        self.seeded = known.state_of(self.resource.key()) is None
        return super().settle(known)


class DebeziumSource(DeclaredSource):
    """Each row of the table is one resource."""

    def _report(self, record: Record, content: JsonObject) -> Report | None:
        op, mapping = content.get("op"), self.mapping
        if op == "m" or is_heartbeat(content):
            return None
        if op not in ("c", "u", "r", "d", "t"):
            raise UnreadableError(_explain_op(op))
        source, before, after = (_object(content, name) for name in ("source", "before", "after"))
        times = (source.get("ts_ms"), content.get("ts_ms"))
        # An incremental snapshot may give 0 for the time.
        time = next((t for t in times if type(t) is int and t and EARLIEST <= t <= LATEST), sent_at(record))
        position = ":".join(as_text(source[name]) for name in _POSITION if source.get(name) is not None)
        if source.get("snapshot") == "incremental":  # it is read from the table, and its position is a dummy
            position = ""
        if op == "t":
            event_id = checked_name("event_id", f"{position}:t") if position else place_in_topic(record)
            return Replacement(
                event_id, None, "deleted", time, mapping.resource(""), seeded=True, truncates=True
            )

        key, row = self._key(record), before if op == "d" else after
        if op != "d" and not after:
            raise UnreadableError(f"`op` is '{op}', but there is no row in `after`")
        own_id = self._id(key, row)
        # An event id that is taken from the row must not make its delete a repeat of its last update.
        event_id = (self._event_id.try_fill(row) or "") if self._event_id and op != "d" else ""
        if not event_id and position:
            event_id = f"{checked_name('event_id', position)}:{op}:{id_of_key(key) or own_id}"
            # Two states of a row can share the position of a snapshot, Oracle's, and MySQL's within a
            # compressed transaction.
            if op == "r" or "scn" in source or "pos" in source:
                event_id += ":" + blake2b(msgspec.json.encode(row), digest_size=8).hexdigest()
        event_id, resource = event_id or place_in_topic(record), mapping.resource(own_id)
        common: dict[str, Any] = {
            "mapping": mapping,
            "partition": self._partition(record),
            "position": position,
        }
        if op == "d":
            resource.type = mapping.type.try_fill(row)
            return _Delete(event_id, None, "deleted", time, resource, **common)
        resource.data, old_id = row, self._old_id(record) if op == "c" else None
        return _Row(
            event_id,
            None,
            "created" if op == "c" else "updated",
            time,
            resource,
            seeded=op == "r",
            before=before,
            old_id=old_id,
            lacks_key=key is None and schema_id(record.key) is not None,
            **common,
        )

    def _tombstone(self, record: Record) -> Report | None:
        key = self._key(record)
        try:
            resource = self.mapping.resource(self._id(key, {}))
        except UnreadableError:  # the id is not in the key, so the delete before it has done all that can be
            return None
        return _Tombstone(
            place_in_topic(record),
            None,
            "deleted",
            sent_at(record),
            resource,
            mapping=self.mapping,
            partition=self._partition(record),
        )

    def _key(self, record: Record) -> Any:
        """A source with an `id` of its own finds that in the row, and can do without a readable key."""
        try:
            return self.read_key(record.key)
        except UnreadableError:
            if self.mapping.id is None:
                raise
            return None

    def _id(self, key: Any, row: JsonObject) -> str:
        if self.mapping.id:
            return self.mapping.id.fill(key | row if type(key) is dict else row)
        if (own_id := id_of_key(key)) or key:  # a primary key may be the empty string
            return own_id
        raise UnreadableError(
            "the record has no key, which `id` needs by default; give the table a primary key, "
            "dump the topic with its keys (kcat -b BROKER -t TOPIC -C -e -J), "
            'or give the source an id such as "{id}"'
        )

    def _old_id(self, record: Record) -> str | None:
        header = next((value for name, value in record.headers if name == _OLD_KEY_HEADER), None)
        try:
            return self.mapping.resource(self._id(self.read_key(header), {})).id if header else None
        except UnreadableError:
            return None

    def _partition(self, record: Record) -> str:
        return f"{self.mapping.name}:{record.partition or 0}"


def _object(content: JsonObject, name: str) -> JsonObject:
    value = content.get(name)
    if not isinstance(value, dict | None):
        raise UnreadableError(f"`{name}` is not an object")
    return value or {}


def _explain_op(op: Any) -> str:
    if op is not None:
        return f"unknown `op` {excerpt(as_text(op))}"
    return (
        "the value has no `op`, so it is not a change as Debezium writes it; "
        'if the connector flattens its rows, use format = "json"'
    )
