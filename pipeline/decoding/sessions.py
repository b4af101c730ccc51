"""Events of the Agent Session Protocol, event schema 1.x."""

from typing import Any

import msgspec
from msgspec import Struct

from tailwatch.pipeline.access.places import place_key
from tailwatch.pipeline.decoding.kessel import event_time
from tailwatch.pipeline.decoding.records import Known, Record, Report, UnreadableError, excerpt
from tailwatch.pipeline.log.entries import SESSIONS, Resource, Session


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


class SessionReport(Report, gc=False):
    """A session is made by its first event, and stays in the first workspace that an event names."""

    default_workspace: str | None = None

    def settle(self, known: Known) -> bool:
        named = self.resource.workspace_id
        stored = known.state_of(self.resource.key()) if named else None
        if stored is None or stored.workspace_is_default or stored.workspace_id in (None, named):
            return True
        # Sessions could move under format 1, and the repeat of an event from before a move is a duplicate.
        if known.place_seen(self) == place_key(named, stored.type):
            return True
        assert self.session is not None
        raise UnreadableError(
            f"the session {excerpt(self.session.session_id)} belongs to the workspace "
            f"{excerpt(stored.workspace_id or '')}, but this event names {excerpt(named or '')}; "
            "a session cannot move, so give this one another sessionId"
        )

    def apply_to(self, previous: Resource | None) -> None:
        resource = self.resource
        if previous is None:
            self.operation = "created"
        if resource.workspace_id is not None:
            return
        if previous is not None:
            resource.workspace_id, resource.workspace_is_default = (
                previous.workspace_id,
                previous.workspace_is_default,
            )
        elif self.default_workspace:
            resource.workspace_id, resource.workspace_is_default = self.default_workspace, True


def decode_session(record: Record, json: bytes, default_workspace: str | None) -> Report:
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
        f"session:{event.session_id}", "agent_session", event.workspace_id or None, origin=SESSIONS
    )
    time = event_time(event.timestamp, "timestamp", record)
    return SessionReport(
        event.event_id, event.type, "updated", time, resource, session, default_workspace=default_workspace
    )
