"""The fields of an event and of a resource, and the rows that are delivered for them without `project`."""

from operator import attrgetter
from typing import Any

from msgspec import Raw
from msgspec.structs import asdict, replace

from tailwatch.pipeline.basics.times import format_time
from tailwatch.pipeline.basics.values import Timestamp, Value
from tailwatch.pipeline.language.expressions.typed import (
    JSON,
    NUMBER,
    OBJECT,
    STRING,
    TIMESTAMP,
    Evaluate,
    Typed,
)
from tailwatch.pipeline.language.syntax.plan import Path
from tailwatch.pipeline.log.entries import Event, JsonObject, Reporter, Resource

Fields = dict[Path, Typed]

EACH = -1
"""In the path of a `Typed`, this index stands for every element of a list. No query can write it."""

OPEN_PATHS: tuple[Path, ...] = (
    ("resource", "labels"),
    ("resource", "data"),
    ("previous", "labels"),
    ("previous", "data"),
    ("payload",),
    ("insight", "evidenceEventIds"),
    ("insight", "dependsOn"),
)
"""Every path below one of these is legal. It is called an open path, and only the data can tell its type."""


PLAIN_COLUMNS = {
    "resources": ["resource"],
    "insights": ["insight"],
    "events": "eventId event resource previous sessionId runId turnId toolCallId provenance payload".split(),
}
"""The keys of a row without `project`, by source."""


def resource_json(resource: Resource) -> JsonObject:
    created_at, updated_at = resource.created_at, resource.updated_at
    return {
        "id": resource.id,
        "type": resource.type,
        "workspace_id": resource.workspace_id,
        "org_id": resource.org_id,
        "created_at": None if created_at is None else format_time(created_at),
        "updated_at": None if updated_at is None else format_time(updated_at),
        "reporter": resource.reporter and asdict(resource.reporter),
        "labels": resource.labels,
        "data": resource.data,
    }


def view_row(resource: Resource) -> JsonObject:
    return {"resource": resource_json(resource)}


def event_row(event: Event) -> JsonObject:
    row = {
        "eventId": event.id,
        "event": _event_json(event),
        "resource": resource_json(event.resource),
        "previous": event.previous and resource_json(event.previous),
    }
    if session := event.session:
        row |= {
            "sessionId": session.session_id,
            "runId": session.run_id,
            "turnId": session.turn_id,
            "toolCallId": session.tool_call_id,
            "provenance": {"runtime": session.runtime},
            "payload": session.payload,
        }
    return row


def below(get: Evaluate, path: Path) -> Evaluate:
    """Return a function that follows `path` down from `get`'s value. A missing part gives null."""
    if len(path) == 1 and isinstance(path[0], str):
        name = path[0]

        def member(row: Any) -> Value:
            value = get(row)
            return value.get(name) if type(value) is dict else None

        return member

    def descend(row: Any) -> Value:
        value = get(row)
        for part in path:
            if isinstance(part, str):
                value = value.get(part) if type(value) is dict else None
            else:
                value = value[part] if type(value) is list and part < len(value) else None
            if value is None:
                break
        return value

    return descend


def _event_json(event: Event) -> JsonObject:
    return {"type": event.type, "operation": event.operation, "time": format_time(event.time)}


def _as_timestamp(get: Evaluate) -> Typed:
    return Typed(lambda row: None if (time := get(row)) is None else Timestamp(time), TIMESTAMP)


def _attribute(holder: str | None, name: str) -> Evaluate:
    """Return a getter for an attribute of the row, or of its part `holder`, which may be None."""
    if holder is None or holder == "resource":
        return attrgetter(f"{holder}.{name}" if holder else name)
    return _within(attrgetter(holder), attrgetter(name))


def _within(get_part: Evaluate, get: Evaluate) -> Evaluate:
    return lambda row: None if (part := get_part(row)) is None else get(part)


def _data_in(holder: str | None) -> Evaluate:
    """Like `_attribute(holder, "data")`. Most queries read this, so it calls the property only to decode."""

    def data(row: Any) -> Value:
        resource = row.resource if holder == "resource" else row if holder is None else row.previous
        if resource is None:
            return None
        return resource.data if type(value := resource.lazy_data) is Raw else value

    return data


def _resource_fields(root: str, holder: str | None) -> Fields:
    get_resource: Evaluate = attrgetter(holder) if holder else lambda resource: resource
    fields: Fields = {
        (root,): Typed(lambda row: (found := get_resource(row)) and resource_json(found), OBJECT)
    }
    for name in ("id", "type", "workspace_id", "org_id"):
        fields[root, name] = Typed(_attribute(holder, name), STRING)
    for name in ("created_at", "updated_at"):
        fields[root, name] = _as_timestamp(_attribute(holder, name))
    fields[root, "labels"] = Typed(_attribute(holder, "labels"), OBJECT)
    fields[root, "data"] = Typed(_data_in(holder), OBJECT)
    get_reporter = _attribute(holder, "reporter")
    fields[root, "reporter"] = Typed(_within(get_reporter, asdict), OBJECT)
    for name in Reporter.__struct_fields__:
        fields[root, "reporter", name] = Typed(_within(get_reporter, attrgetter(name)), STRING)
    return fields


def _with_paths(fields: Fields) -> Fields:
    return {path: replace(typed, path=path) for path, typed in fields.items()}


RESOURCE_FIELDS = _with_paths(_resource_fields("resource", None))
EVENT_FIELDS = _with_paths(
    {
        ("eventId",): Typed(attrgetter("id"), STRING),
        ("globalSeq",): Typed(attrgetter("global_seq"), NUMBER),
        ("event",): Typed(_event_json, OBJECT),
        ("event", "type"): Typed(attrgetter("type"), STRING),
        ("event", "operation"): Typed(attrgetter("operation"), STRING),
        ("event", "time"): _as_timestamp(attrgetter("time")),
        **_resource_fields("resource", "resource"),
        **_resource_fields("previous", "previous"),
        ("sessionId",): Typed(_attribute("session", "session_id"), STRING),
        ("runId",): Typed(_attribute("session", "run_id"), STRING),
        ("turnId",): Typed(_attribute("session", "turn_id"), STRING),
        ("toolCallId",): Typed(_attribute("session", "tool_call_id"), STRING),
        ("provenance",): Typed(lambda event: event.session and {"runtime": event.session.runtime}, OBJECT),
        ("provenance", "runtime"): Typed(_attribute("session", "runtime"), STRING),
        ("payload",): Typed(_attribute("session", "payload"), JSON),
    }
)


def find(fields: Fields, path: Path) -> Typed | None:
    if path in fields:
        return fields[path]
    for prefix in OPEN_PATHS:
        if path[: len(prefix)] == prefix and prefix in fields:
            return Typed(below(fields[prefix].evaluate, path[len(prefix) :]), JSON, path=path)
    return None
