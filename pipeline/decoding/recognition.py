"""Recognise a JSON object that does not plainly describe a Kessel resource.

Only a recognised object is skipped, or accepted as a change without state. All others are rejected, because
their content would otherwise be lost silently.
"""

from collections.abc import Collection, Mapping
from typing import Any

from tailwatch.pipeline.decoding.records import UnreadableError, excerpt
from tailwatch.pipeline.log.entries import JsonObject, Operation

_OF_A_HEARTBEAT = {"ts_ms", "ts_us", "ts_ns"}
_OF_AN_ENVELOPE = {"specversion", "type", "source", "id", "time", "datacontenttype", "subject", "data"}
_OF_DATA = {"metadata", "reporter_data", "resource_data"}
_OF_METADATA = {
    "id",
    "resource_type",
    "workspace_id",
    "org_id",
    "created_at",
    "updated_at",
    "deleted_at",
    "labels",
}


def is_heartbeat(content: JsonObject) -> bool:
    """Whether it is a Debezium heartbeat, which has only a time. A table's row has a `ts_ms` too."""
    return type(content.get("ts_ms")) is int and content.keys() <= _OF_A_HEARTBEAT


def is_tuple(content: JsonObject, topic: str | None) -> bool:
    """Whether it is one of Kessel's relation tuples.

    The delete of a tuple may be empty, like that of a resource. Then only the topic tells them apart.
    """
    if not content:
        return (topic or "").endswith(".tuples")
    key = content.get("reporter_resource_key")
    return isinstance(key, dict) and "local_resource_id" in key and not content.get("type")


def refuse_row(content: JsonObject) -> None:
    if "op" in content and ("before" in content or "after" in content):
        raise UnreadableError(
            "the value is a Debezium row of a table, not a Kessel event; "
            "read the topic to which the connector's outbox router writes, "
            'or declare a source with format = "debezium"'
        )


def refuse_foreign(content: JsonObject, operation: Operation) -> None:
    """Reject a value that reports no state, unless it has only fields that Kessel writes."""
    if not content and operation != "deleted":
        raise UnreadableError(f"the value is empty, which only a delete may be, but it is '{operation}'")
    # With a Kessel `type`, extra scalar attributes are CloudEvents extensions, and are allowed.
    if content.get("type"):
        content = {name: value for name, value in content.items() if not _is_extension(name, value)}
    _refuse_unknown(content, _OF_AN_ENVELOPE, "the value")
    data = content.get("data") or {}
    _refuse_unknown(data, _OF_DATA, "`data`")
    _refuse_unknown(data.get("metadata") or {}, _OF_METADATA, "`data.metadata`")


def _is_extension(name: str, value: Any) -> bool:
    return name != "data_base64" and not isinstance(value, dict | list)


def _refuse_unknown(content: Mapping[str, Any], known: Collection[str], what: str) -> None:
    for name in content:
        if name not in known:
            raise UnreadableError(
                f"{what} is not Kessel's: it has {excerpt(name)}, "
                "and there is no `data.resource_data`, `data.reporter_data` or `data.metadata.resource_type`"
            )
