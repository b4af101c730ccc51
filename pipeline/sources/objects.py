"""The `json` source, whose records are any JSON objects: CloudEvents, Kubernetes events, lines of a log."""

import math
from decimal import Decimal, InvalidOperation
from typing import Any, Literal, NamedTuple

from tailwatch.pipeline.basics.times import EARLIEST, LATEST
from tailwatch.pipeline.decoding.kessel import read_time
from tailwatch.pipeline.decoding.records import Record, Report, UnreadableError, excerpt
from tailwatch.pipeline.log.entries import JsonObject
from tailwatch.pipeline.output.templates import as_text, value_at
from tailwatch.pipeline.sources.declared import (
    DeclaredSource,
    Replacement,
    id_of_key,
    place_in_topic,
    sent_at,
)
from tailwatch.pipeline.sources.mapping import Mapping, compile_condition

TimeUnit = Literal["s", "ms", "us", "ns"]
_TO_MILLISECONDS = {"s": 3, "ms": 0, "us": -3, "ns": -6}
"""The power of ten by which a number of each unit is multiplied."""


class Layout(NamedTuple):
    """Where an object has its time and its data, and what marks it as a delete."""

    time: str | None = None
    time_unit: TimeUnit | None = None
    data: str | None = None
    deleted: str | None = None


class JsonSource(DeclaredSource):
    """Each object is the whole state of one resource."""

    def __init__(self, mapping: Mapping, event_id: str | None, reads_avro: bool, layout: Layout) -> None:
        super().__init__(mapping, event_id, reads_avro)
        self._layout = layout
        self._is_delete = compile_condition(layout.deleted) if layout.deleted else None

    def _report(self, record: Record, content: JsonObject) -> Report:
        mapping, path = self.mapping, self._layout.data
        own_id = mapping.id.fill(content) if mapping.id else id_of_key(self.read_key(record.key))
        if not own_id:
            raise UnreadableError("the record has no key, and the source has no `id` to take its place")
        resource, time = mapping.resource(own_id), self._time(content)
        event_id = (self._event_id and self._event_id.try_fill(content)) or place_in_topic(record)
        time = sent_at(record) if time is None else time
        if self._is_delete and self._is_delete(content) is True:
            resource.type = mapping.type.try_fill(content)
            return Replacement(event_id, None, "deleted", time, resource)
        mapping.describe(resource, content)
        resource.data = content if path is None else value_at(content, path)
        if not isinstance(resource.data, dict | None):
            raise UnreadableError(f"`data` needs the field {path} to be an object")
        return Replacement(event_id, None, "updated", time, resource)

    def _tombstone(self, record: Record) -> Report:
        key, mapping = self.read_key(record.key), self.mapping
        own_id = (mapping.id and type(key) is dict and mapping.id.try_fill(key)) or id_of_key(key)
        if not own_id:
            raise UnreadableError("the record is a tombstone, but has no key to say what it deletes")
        resource = mapping.resource(own_id)
        resource.type = mapping.type.try_fill({})
        return Replacement(place_in_topic(record), None, "deleted", sent_at(record), resource)

    def _time(self, content: JsonObject) -> int | None:
        path, unit = self._layout.time, self._layout.time_unit
        value = None if path is None else value_at(content, path)
        if path is None or value is None:
            return None
        number = _number(value)
        if number is None and isinstance(value, str):
            return read_time(value, path)
        shown = f"`time` needs the field {path}, but {excerpt(as_text(value))}"
        if number is None:
            raise UnreadableError(f"{shown} is not a time")
        if unit is None:
            raise UnreadableError(f"{shown} is a number; set `time_unit` to s, ms, us or ns")
        if (
            number.adjusted() > 30
            or not EARLIEST <= (time := number.scaleb(_TO_MILLISECONDS[unit])) <= LATEST
        ):
            raise UnreadableError(f"{shown} is out of range; is `time_unit` really {unit}?")
        return math.floor(time)


def _number(value: Any) -> Decimal | None:
    """A number may be in quotes, as protobuf's JSON writes those of 64 bits."""
    try:
        number = Decimal(str(value)) if type(value) in (int, float, str) else None
    except InvalidOperation:
        return None
    return number if number is not None and number.is_finite() else None
