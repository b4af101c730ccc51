"""What the `json` and `debezium` sources share: reading keys and values, and replacing a resource's state."""

from abc import abstractmethod
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Raw, Struct

from tailwatch.pipeline.basics.times import EARLIEST
from tailwatch.pipeline.basics.values import same_json
from tailwatch.pipeline.decoding.kessel import record_timestamp
from tailwatch.pipeline.decoding.prepared import PreparedState
from tailwatch.pipeline.decoding.records import (
    JSON_ERRORS,
    Known,
    Record,
    Report,
    UnreadableError,
    check_record,
    unreadable,
)
from tailwatch.pipeline.decoding.wrapping import BYTE_ORDER_MARK, check_nesting
from tailwatch.pipeline.log.entries import JsonObject, Resource
from tailwatch.pipeline.output.templates import as_text
from tailwatch.pipeline.sources.avro import AvroSchema, schema_id
from tailwatch.pipeline.sources.base import Source
from tailwatch.pipeline.sources.logical_types import Convert, for_connect
from tailwatch.pipeline.sources.mapping import Mapping, Template, checked_name

UNDATED = EARLIEST - 1
"""The time of a report whose record has none. Its event happens when it is sequenced."""

Schemas = dict[int, AvroSchema | str]
"""Avro schemas by id. A text says why the registry's schema with that id cannot be used."""

_LARGEST_CACHED_SCHEMA = 256 * 1024


class Replacement(Report, gc=False):
    """A report that replaces all of a resource's state, or deletes it.

    A row of a snapshot is `seeded`, unless it corrects a known row.
    """

    def settle(self, known: Known) -> bool:
        if self.time == UNDATED:
            self.time = known.now
        return True

    def apply_to(self, previous: Resource | None) -> None:
        if self.operation == "deleted":
            self.resource = previous or self.resource
        else:
            self.operation = "updated" if previous else "created"
            self.resource.updated_at = self.time
        self.type = self.resource.type and f"{self.resource.type}.{self.operation}"
        if self.seeded and previous and self.operation != "deleted":
            if has_same_state(previous, self.resource):
                self.resource = previous
            else:
                self.seeded = False

    def prepared(self, record: Record) -> PreparedState | None:
        is_dated = self.time != UNDATED
        time = self.time if is_dated else sent_at(record)
        if self.truncates or time == UNDATED:
            return None
        return PreparedState(
            record.topic,
            record.partition,
            record.offset,
            record.timestamp,
            time,
            self.event_id,
            self.operation,
            self.resource,
            self.seeded,
            is_dated,
        )


def has_same_state(one: Resource, other: Resource) -> bool:
    return (one.type, one.workspace_id) == (other.type, other.workspace_id) and same_json(
        one.data, other.data
    )


class _Wrapper(Struct, forbid_unknown_fields=True, gc=False):
    schema: Raw
    payload: Raw


_read_wrapper = msgspec.json.Decoder(_Wrapper).decode
_read_json = msgspec.json.Decoder().decode


class DeclaredSource(Source):
    """A source of the configuration that reads records."""

    def __init__(self, mapping: Mapping, event_id: str | None, reads_avro: bool) -> None:
        self.mapping = mapping
        self.schemas: Schemas | None = {} if reads_avro else None
        """The host fills this from the registry before it hands over a record, as the core does no I/O."""
        self._event_id = None if event_id is None else Template("event_id", event_id)

    def decode(self, record: Record) -> Report | None:
        check_record(record)
        try:
            content = None if record.value is None else self.read(record.value)
            if content is None:
                return self._tombstone(record)
            if type(content) is not dict:
                raise UnreadableError("the value is not a JSON object")
            return self._report(record, content)
        except JSON_ERRORS as error:
            raise unreadable(error) from None

    def time_of(self, record: Record) -> int | None:
        if (timestamp := record_timestamp(record)) is not None:
            return timestamp
        try:
            report = self.decode(record)
        except UnreadableError:
            return None
        return None if report is None or report.time == UNDATED else report.time

    def read(self, encoded: bytes) -> Any:
        """Decode a key or a value to plain JSON, whether it is Avro, JSON, or JSON with Connect's schema."""
        if (number := schema_id(encoded)) is None:
            return _read_connect(encoded.removeprefix(BYTE_ORDER_MARK))
        if self.schemas is None:
            raise UnreadableError(
                f"the record has Avro framing; give the source {self.mapping.name} a `registry`"
            )
        schema = self.schemas.get(number, "is not known, because the registry does not answer")
        if isinstance(schema, str):
            raise UnreadableError(f"the record's schema, with id {number}, {schema}")
        return schema.read(encoded)

    def read_key(self, key: bytes | None) -> Any:
        """Decode a key. Text that is not a JSON object or string is the key as it stands."""
        if not key:
            return None
        if key.startswith(b"Struct{"):
            raise UnreadableError(
                "the key is Struct{...} text; set the connector's key.converter to JsonConverter"
            )
        if schema_id(key) is not None:
            return self.read(key)
        try:
            return self.read(key) if key[:1] in b'{"' else key.decode()
        except JSON_ERRORS:
            try:
                return key.decode()
            except UnicodeError:
                raise UnreadableError("the key is not UTF-8 text") from None

    @abstractmethod
    def _report(self, record: Record, content: JsonObject) -> Report | None: ...

    @abstractmethod
    def _tombstone(self, record: Record) -> Report | None: ...


def id_of_key(key: Any) -> str:
    """The values of a decoded key, joined by slashes. It is empty if there is no key."""
    values = key.values() if type(key) is dict else () if key is None else [key]
    return checked_name("id", "/".join(map(as_text, values)))


def sent_at(record: Record) -> int:
    timestamp = record_timestamp(record)
    return UNDATED if timestamp is None else timestamp


def place_in_topic(record: Record) -> str:
    """The id of an event that states none. If it is empty, the sequencer makes one up."""
    if record.partition is None or record.offset is None:
        return ""
    return f"{record.topic}:{record.partition}:{record.offset}"


def _read_connect(json: bytes) -> Any:
    try:
        wrapper = _read_wrapper(json)
    except msgspec.ValidationError:
        return _read_bare(json)
    schema = bytes(wrapper.schema)
    if schema != b"null" and not schema.startswith(b"{"):
        return _read_bare(json)
    convert = (_cached_converter if len(schema) <= _LARGEST_CACHED_SCHEMA else _converter)(schema)
    payload = _read_bare(bytes(wrapper.payload))
    return convert(payload) if convert else payload


def _read_bare(json: bytes) -> Any:
    check_nesting(json)
    return _read_json(json)


def _converter(schema: bytes) -> Convert | None:
    return for_connect(_read_bare(schema))


_cached_converter = lru_cache(128)(_converter)
