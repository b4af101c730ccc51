"""Decode the resources of an export, which are either rows of a view or Kessel events."""

from typing import Any

import msgspec

from tailwatch.pipeline.decoding.kessel import Described, described_resource
from tailwatch.pipeline.decoding.records import (
    JSON_ERRORS,
    MAX_RECORD_BYTES,
    PlainRecord,
    UnreadableError,
    excerpt,
    unreadable,
)
from tailwatch.pipeline.decoding.wrapping import unwrap_value
from tailwatch.pipeline.log.entries import Resource

_IN_METADATA = ("id", "workspace_id", "org_id", "created_at", "updated_at", "labels")
_OF_A_ROW = {*_IN_METADATA, "type", "reporter", "data"}
_REPORTER_NAMES = {
    "type": "reporter_type",
    "instance_id": "reporter_instance_id",
    "version": "reporter_version",
}


def decode_export(record: PlainRecord) -> Resource | None:
    """Return the resource, or None if the export marks it as deleted. Raise UnreadableError."""
    if record.fault:
        raise UnreadableError(record.fault)
    value = record.value or b""
    if len(value) > MAX_RECORD_BYTES:
        raise UnreadableError(f"the value has {len(value):,} bytes; the limit is 8 MiB")
    try:
        json, _ = unwrap_value(value)
        described = _as_kessel_data(msgspec.json.decode(json or b"{}"))
        if described is None:
            return None
        resource = described_resource(msgspec.convert(described, Described))
    except JSON_ERRORS as error:
        raise unreadable(error) from None
    if not (resource.id and resource.type):
        raise UnreadableError("a resource needs an id and a type")
    return resource


def _as_kessel_data(value: dict[str, Any]) -> dict[str, Any] | None:
    if value.get("kind") in ("update", "leave"):
        raise UnreadableError("a change, not a resource; export a view that starts now, without following it")
    for wrapper in ("row", "resource"):  # a delivery of `from resources`, and its row
        if "id" not in value and isinstance(value.get(wrapper), dict):
            value = value[wrapper]
    if isinstance(value.get("data"), dict) and "specversion" in value:
        value = value["data"]
    if isinstance(metadata := value.get("metadata"), dict):
        return None if _is_set(metadata.get("deleted_at")) else value
    if stranger := next((name for name in value if name not in _OF_A_ROW), None):
        raise UnreadableError(f"unknown field {excerpt(stranger)}; a resource's own fields go under `data`")
    reporter = value.get("reporter")
    if isinstance(reporter, dict):
        reporter = {_REPORTER_NAMES.get(name, name): each for name, each in reporter.items()}
    metadata = {name: value.get(name) for name in _IN_METADATA} | {"resource_type": value.get("type")}
    return {"metadata": metadata, "reporter_data": reporter, "resource_data": value.get("data")}


def _is_set(time: Any) -> bool:
    return bool(time) and not str(time).startswith("0001-01-01")
