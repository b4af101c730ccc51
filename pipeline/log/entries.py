"""The entries of the log. Everything after the sequencer is a pure function of these.

Their fields are stored by position: add new ones at the end, with a default.
"""

from typing import Any, Literal

from msgspec import Struct, field

from tailwatch.pipeline.access.grants import Grants
from tailwatch.pipeline.basics.errors import Code
from tailwatch.pipeline.basics.ordering import text_key
from tailwatch.pipeline.basics.values import same_json
from tailwatch.pipeline.clock.activity import SourceActivity
from tailwatch.pipeline.log.alerts import Alerting

FORMAT = 2
"""The stored format that this release writes."""

Operation = Literal["created", "updated", "deleted"]
JsonObject = dict[str, Any]


class Reporter(Struct, array_like=True, gc=False):
    type: str | None
    instance_id: str | None
    local_resource_id: str | None
    version: str | None
    api_href: str | None
    console_href: str | None


class Resource(Struct, array_like=True, gc=False):
    id: str
    type: str | None = None
    workspace_id: str | None = None
    org_id: str | None = None
    created_at: int | None = None
    updated_at: int | None = None
    reporter: Reporter | None = None
    labels: JsonObject | None = None
    data: JsonObject | None = None
    is_session: bool = False
    workspace_is_default: bool = False
    """For an agent session that got its workspace from the settings, since no event has named one yet."""

    def key(self) -> bytes:
        """Orders by id, and keeps an agent session apart from a Kessel resource of the same id."""
        return text_key(self.id) + (b"s" if self.is_session else b"k")


class Session(Struct, array_like=True, gc=False):
    """What an agent-session event has beyond a Kessel event."""

    session_id: str
    run_id: str | None
    turn_id: str | None
    tool_call_id: str | None
    runtime: str | None
    native_session_id: str | None
    payload: Any


class Event(Struct, array_like=True, tag="event", tag_field="entry", gc=False):
    global_seq: int
    stamp: int
    id: str
    type: str | None
    operation: Operation
    time: int
    resource: Resource
    previous: Resource | None
    session: Session | None = None
    seeded: bool = False
    """It only adds a resource from an export. Views see that, but to `from events` nothing has happened."""

    def after(self) -> Resource | None:
        """What the resource table holds once this event is applied."""
        return None if self.operation == "deleted" else self.resource

    @property
    def cause(self) -> str:
        """How a delivery names this event."""
        return self.id if self.session is None and "\0" not in self.id else f"{self.id}\0{self.global_seq}"


def read_cause(cause: str) -> tuple[str, int | None]:
    """The event's id, and its global_seq if the cause has one. Never show that: it counts hidden entries."""
    event_id, separator, global_seq = cause.rpartition("\0")
    return (event_id, int(global_seq)) if separator and global_seq.isdecimal() else (cause, None)


class Tick(Struct, array_like=True, tag="tick", tag_field="entry", gc=False):
    global_seq: int
    stamp: int


def owned_key(principal: str, name: str) -> str:
    """Each principal names its own subscriptions, since a clash of names would tell of someone else's."""
    return f"{name}\n{principal}"


class Definition(Struct, frozen=True):
    """A durable subscription. While its incarnation stays, what it asks does not change."""

    name: str
    principal: str | None
    query: str
    parameters: JsonObject
    start: Literal["earliest", "now"] | int
    sinks: tuple[str, ...]
    grants: Grants
    incarnation: str = ""
    created_at: int = 0
    configured: bool = True
    """Else it was made through the API."""
    sealed: str | None = None
    """Its secret parameters, encrypted."""
    alert: Alerting | None = None
    paused: bool = False
    """By the configuration."""
    paused_until: int = 0
    """By a command. It outlasts edits."""
    first_incarnation: str = ""
    """Stays the same through edits. Read it as `lineage`."""
    made_at: int = 0
    """The place in the log where this incarnation was made. Stored format 1 did not note it."""
    repeats_past: bool = False
    """Whether it is an edit, whose history from an earlier `start` has been gone through before."""

    @property
    def lineage(self) -> str:
        """Names the subscription through all its edits. The keys of its alerts are made from this."""
        return self.first_incarnation or self.incarnation

    @property
    def is_outdated(self) -> bool:
        """Whether its state is from stored format 1, and rests on how that read versions."""
        return self.made_at == 0 and "version(" in self.query

    def is_paused(self, wall: int) -> bool:
        return self.paused or wall < self.paused_until

    @property
    def key(self) -> str:
        return self.name if self.configured else owned_key(self.principal or "", self.name)

    def asks_the_same_as(self, other: "Definition") -> bool:
        mine, theirs = (
            [side.principal, side.query, side.parameters, side.sealed, side.start] for side in (self, other)
        )
        return same_json(mine, theirs)


class Subscribe(Struct, array_like=True, tag="subscribe", tag_field="entry"):
    global_seq: int
    stamp: int
    definition: Definition


class Unsubscribe(Struct, array_like=True, tag="unsubscribe", tag_field="entry"):
    global_seq: int
    stamp: int
    key: str


class Stop(Struct, array_like=True, tag="stop", tag_field="entry"):
    """Stops every incarnation of a subscription that was made before this entry.

    Unlike other entries, it applies as soon as a shard's host has it, however far behind the shard is.
    """

    global_seq: int
    stamp: int
    key: str
    cause: Literal["operator", "principal_removed"] | None
    """None only removes the record of an earlier stop, which no shard needs any more."""
    message: str = ""

    def covers(self, definition: Definition) -> bool:
        return definition.made_at < self.global_seq


class Revised(Struct, array_like=True, tag="revised", tag_field="entry"):
    """An insight's text must be forgettable, so it stays out of the log."""

    global_seq: int
    stamp: int
    insight_id: str
    revision: int
    hash: str


Entry = Event | Tick | Subscribe | Unsubscribe | Stop | Revised


class TopicMarks(Struct, frozen=True):
    """What tells whether the stored offsets of a source topic still mean the same records."""

    id: str = ""
    """Kafka's id of the topic, which changes when the topic is recreated. Empty if it is not known."""
    last_read: dict[int, tuple[int, int]] = {}
    """By partition, the offset and the timestamp of the last record that was read."""
    generation: int = 0
    """How often the topic was recreated or truncated, so that its offsets were used again."""
    gap: str = ""
    """How the reading of the topic was last interrupted, for `tailwatch status`."""
    gap_at: int = 0


class Head(Struct, frozen=True):
    """Where the log ends."""

    log: int = 0
    """When the log was begun, which tells it from any other."""
    batch: int = 0
    global_seq: int = field(default=0, name="seq")
    clock: int = 0
    events: int = 0
    offsets: dict[str, dict[int, int]] = {}
    """The next offset to read, by source topic and partition."""
    key: bytes = b""
    """Made at the first start, for all workers to share if no keyring is configured."""
    insights: int = 0
    """The last batch that changed the insight stream."""
    format: int = 1
    """The stored format in which this batch was written."""
    topics: dict[str, TopicMarks] = {}
    """By source topic."""
    swept: int = 0
    """The global_seq up to which the events' ids have expired, and have been removed."""
    activity: dict[str, SourceActivity] = field(default_factory=dict, name="pulses")
    """By source, how busy it has been. Empty if there is a heartbeat topic."""
    waits_until: int = 0
    """Until this time of the wall clock, the log's clock counts as waiting for a stalled source."""


class Answer(Struct, array_like=True):
    """How the sequencer dealt with a command. It is no entry, and takes no global_seq."""

    command: str
    code: Code | None = None
    message: str = ""
    created: bool = False
    revision: int = 0
    count: int = 0


class Batch(Struct):
    """Entries that become durable together, with the position that they lead to."""

    head: Head
    written_at: int
    entries: list[Entry]
    answers: list[Answer] = []
