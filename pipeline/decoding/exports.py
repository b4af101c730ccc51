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
    return _resource(_content(record))[0]


def decode_claim(record: PlainRecord) -> Resource | str | None:
    """Like `decode_export`, but for a `Reconcile` command. `{"absent": ID}` gives the id."""
    content = _content(record)
    if len(content) == 1 and isinstance(absent := content.get("absent"), str):
        return absent
    resource, names_workspace = _resource(content)
    if resource and names_workspace:
        resource.workspace_id = resource.workspace_id or ""
    return resource


def _content(record: PlainRecord) -> dict[str, Any]:
    if record.fault:
        raise UnreadableError(record.fault)
    value = record.value or b""
    if len(value) > MAX_RECORD_BYTES:
        raise UnreadableError(f"the value has {len(value):,} bytes; the limit is 8 MiB")
    try:
        content: dict[str, Any] = msgspec.json.decode(unwrap_value(value)[0] or b"{}")
    except JSON_ERRORS as error:
        raise unreadable(error) from None
    return content


def _resource(content: dict[str, Any]) -> tuple[Resource | None, bool]:
    """Return the resource, and whether the export has a `workspace_id` for it, be it only null."""
    described = _as_kessel_data(content)
    if described is None:
        return None, False
    try:
        resource = described_resource(msgspec.convert(described, Described))
    except JSON_ERRORS as error:
        raise unreadable(error) from None
    if not (resource.id and resource.type):
        raise UnreadableError("a resource needs an id and a type")
    return resource, "workspace_id" in described["metadata"]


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
    metadata = {name: value[name] for name in _IN_METADATA if name in value}
    metadata["resource_type"] = value.get("type")
    return {"metadata": metadata, "reporter_data": reporter, "resource_data": value.get("data")}


def _is_set(time: Any) -> bool:
    return bool(time) and not str(time).startswith("0001-01-01")
