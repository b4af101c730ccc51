"""Describe a session from those of its events that a principal may see."""

from tailwatch.pipeline.access.grants import Grants
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.log.entries import SESSIONS, Event, Resource
from tailwatch.pipeline.subscriptions.subscription import as_seen_by
from tailwatch.resume.descriptor import VERSION, Descriptor, Match, Unavailable

_NEVER = {
    "historical-fork": "no adapter can restore a session and its files as they were at an earlier turn",
    "cross-runtime-handoff": "Tailwatch does not convert a session for another runtime",
}


def session_key(session_id: str) -> bytes:
    return Resource(f"session:{session_id}", origin=SESSIONS).key()


class Trace:
    """Collects a session's runtime and native session id from its events, which it takes newest first.

    One session may span several native sessions. The trace picks the last one named at or before the matched
    event, or else the first one named after it.
    """

    def __init__(self, session_id: str, event_id: str | None, grants: Grants) -> None:
        self.session_id, self.event_id, self._grants = session_id, event_id, grants
        self._has_events = self._native_is_final = False
        self._match: Match | None = None
        self._runtime: str | None = None
        self._native: str | None = None

    @property
    def is_complete(self) -> bool:
        """Whether older events could add nothing."""
        return self._native_is_final and self._runtime is not None

    def take(self, event: Event) -> None:
        session = event.session
        if session is None or session.session_id != self.session_id or not as_seen_by(self._grants, event):
            return
        self._has_events = True
        if self._match is None and event.id == self.event_id:
            self._match = Match(session.run_id, session.turn_id, event.id)
        if session.native_session_id and not self._native_is_final:
            self._native, self._runtime = session.native_session_id, session.runtime or self._runtime
            self._native_is_final = self.event_id is None or self._match is not None
        self._runtime = self._runtime or session.runtime or None

    def descriptor(self, resource: Resource | None = None) -> Descriptor:
        """Describe every capability except the native two. `resource` may outlive the session's events."""
        is_listed = resource is not None and self._grants.allow(resource.workspace_id, resource.type)
        if not (self._has_events or is_listed) or (self.event_id is not None and self._match is None):
            raise TailwatchError("not_found", "there is no such session, or no such event in it")
        lacking = {}
        if not self._has_events:
            lacking["open"] = "retention has removed the session's events"
        if self._match is None:
            lacking["locate-turn"] = "no event was given to match"
        elif not self._match.turn_id:
            lacking["locate-turn"] = "the event belongs to no turn"
        return Descriptor(
            VERSION,
            self._runtime,
            self._native,
            self.session_id,
            self._match,
            [name for name in ("open", "locate-turn") if name not in lacking],
            [Unavailable(*each) for each in (lacking | _NEVER).items()],
            {},
        )
