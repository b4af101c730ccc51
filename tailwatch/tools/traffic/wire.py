"""A change as Debezium writes it from Kessel's outbox, with Kafka Connect's JSON converter."""

from collections.abc import Hashable
from functools import lru_cache
from random import Random
from typing import Any, NamedTuple

from msgspec.json import encode

from tailwatch.pipeline.basics.times import SECOND, format_time
from tailwatch.pipeline.decoding.kessel import TYPE_PREFIX
from tailwatch.pipeline.decoding.records import Headers
from tailwatch.pipeline.log.entries import JsonObject, Operation
from tailwatch.tools.traffic.ids import random_uuid, timed_uuid
from tailwatch.tools.traffic.resources import Change, SimulatedResource

_NANOSECONDS_PER_MILLISECOND = 1_000_000
_NANOSECONDS_PER_SECOND = 1_000_000_000
_SHORTEST_LAG = 20 * _NANOSECONDS_PER_MILLISECOND
_LAG_SPREAD = 280 * _NANOSECONDS_PER_MILLISECOND
_CONNECT_TYPES = {str: "string", bool: "boolean", int: "int32"}


class Message(NamedTuple):
    """The part of a record that a redelivery repeats."""

    value: bytes
    key: bytes
    headers: Headers


class Outbox:
    """Kessel's simulated outbox, which encodes each change as a Kafka message."""

    def __init__(self, random: Random) -> None:
        self._random = random
        self._schemas: dict[Hashable, bytes] = {}
        self._last_commit = -_NANOSECONDS_PER_SECOND

    def write(self, change: Change, timestamp: int) -> Message:
        operation, resource = change
        value = _DELETE if operation == "deleted" else self._value(operation, resource, timestamp)
        headers = (
            ("id", timed_uuid(self._random, timestamp).encode()),
            ("operation", operation.encode()),
            ("txid", b""),
        )
        return Message(value, _wrap(_KEY_SCHEMA, resource.id), headers)

    def _value(self, operation: Operation, resource: SimulatedResource, timestamp: int) -> bytes:
        time = self._commit_time(timestamp)
        data = _without_blanks(resource.data)
        metadata = _metadata(operation, resource, time)
        path = f"{resource.type}/{resource.local_id}"
        # Keys are in alphabetical order throughout, as on the real topic.
        payload = {
            "data": {
                "metadata": metadata,
                "reporter_data": {
                    "api_href": f"https://api.example.test/{path}",
                    "console_href": f"https://console.example.test/{path}",
                    "local_resource_id": resource.local_id,
                    "reporter_instance_id": resource.reporter.instance_id,
                    "reporter_type": resource.reporter.type,
                    "reporter_version": resource.reporter.version,
                },
                "resource_data": data,
            },
            "datacontenttype": "application/json",
            "id": random_uuid(self._random),
            "source": "",
            "specversion": "1.0",
            "subject": f"/resources/{resource.type}/{resource.id}",
            "time": time,
            "type": f"{TYPE_PREFIX}{resource.type}.{operation}",
        }
        # Within a resource type a field never changes its own type, so the names decide the schema.
        shape = (resource.type, operation, *data)
        schema = self._schemas.get(shape)
        if schema is None:
            schema = self._schemas[shape] = encode(_schema(payload, "payload"))
        return _wrap(schema, payload)

    def _commit_time(self, timestamp: int) -> str:
        """Return a time just before the timestamp, in Go's format, which drops trailing zeros."""
        lag = _SHORTEST_LAG + int(self._random.random() * _LAG_SPREAD)
        self._last_commit = max(self._last_commit + 1, timestamp * _NANOSECONDS_PER_MILLISECOND - lag)
        second, nanoseconds = divmod(self._last_commit, _NANOSECONDS_PER_SECOND)
        fraction = f".{nanoseconds:09}".rstrip(".0")
        return f"{_format_second(second)}{fraction}Z"


@lru_cache(maxsize=2)
def _format_second(second: int) -> str:
    return format_time(second * SECOND).removesuffix(".000Z")


def _metadata(operation: Operation, resource: SimulatedResource, time: str) -> JsonObject:
    metadata: JsonObject
    if operation == "created":
        metadata = {"created_at": time, "id": resource.id, "org_id": "", "resource_type": resource.type}
    else:
        metadata = {"id": resource.id, "org_id": "", "resource_type": resource.type, "updated_at": time}
    if resource.workspace is not None:
        metadata["workspace_id"] = resource.workspace
    return metadata


def _without_blanks(data: JsonObject) -> JsonObject:
    """Debezium cannot infer a type for a null or an empty list, and leaves the field out."""
    return {name: value for name in sorted(data) if (value := data[name]) is not None and value != []}


def _schema(value: Any, path: str) -> JsonObject:
    if isinstance(value, dict):
        fields = [_schema(inner, f"{path}.{name}") | {"field": name} for name, inner in value.items()]
        return {"type": "struct", "fields": fields, "optional": True, "name": path}
    if isinstance(value, list):
        return {"type": "array", "items": _schema(value[0], path), "optional": True}
    return {"type": _CONNECT_TYPES[type(value)], "optional": True}


def _wrap(schema: bytes, payload: object) -> bytes:
    return b"".join((b'{"schema":', schema, b',"payload":', encode(payload), b"}"))


_KEY_SCHEMA = encode(_schema("", "key"))
_DELETE = _wrap(encode(_schema({}, "payload")), {})
