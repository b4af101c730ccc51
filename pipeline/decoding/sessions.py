"""Events of the Agent Session Protocol, event schema 1.x."""

from typing import Any

import msgspec
from msgspec import Struct

from tailwatch.pipeline.decoding.kessel import event_time
from tailwatch.pipeline.decoding.records import Record, Report, UnreadableError, excerpt
from tailwatch.pipeline.log.entries import Resource, Session


class _Versioned(Struct, rename="camel"):
    schema_version: str | float


class _Source(Struct):
    adapter: str | None = None


class _Correlation(Struct, rename="camel"):
    agent_session_id: str | None = None
    run_id: str | None = None
    turn_id: str | None = None
    tool_call_id: str | None = None


class _SessionEvent(Struct, rename="camel"):
    event_id: str
    type: str
    session_id: str
    timestamp: str | None = None
    source: _Source | None = None
    correlation: _Correlation | None = None
    payload: Any = None
    workspace_id: str | None = None


_read_version = msgspec.json.Decoder(_Versioned).decode
_read_event = msgspec.json.Decoder(_SessionEvent).decode


def decode_session(record: Record, json: bytes) -> Report:
    """The operation is always `updated`. The sequencer makes it `created` for a new session."""
    version = str(_read_version(json).schema_version)
    if version.partition(".")[0] != "1":
        raise UnreadableError(f"schemaVersion {excerpt(version)} is not supported; this release reads 1.x")
    event = _read_event(json)
    if not (event.event_id and event.session_id and event.type):
        raise UnreadableError("an agent-session event needs an eventId, a sessionId and a type")
    correlation = event.correlation or _Correlation()
    session = Session(
        event.session_id,
        correlation.run_id,
        correlation.turn_id,
        correlation.tool_call_id,
        event.source.adapter if event.source else None,
        correlation.agent_session_id,
        event.payload,
    )
    resource = Resource(
        f"session:{event.session_id}", "agent_session", event.workspace_id or None, is_session=True
    )
    time = event_time(event.timestamp, "timestamp", record)
    return Report(event.event_id, event.type, "updated", time, resource, session)
