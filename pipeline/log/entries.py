"""The entries of the log. Everything after the sequencer is a pure function of these.

Each entry has a `global_seq`, which is its number in the log, and a `stamp`, which is the time of the log's
clock when it was made. Neither ever decreases.

Fields are stored by position or by name, so rename none in storage, and add new ones last, with a default.
"""

from collections.abc import Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Literal

from msgspec import Raw, Struct, field, json
from msgspec.structs import astuple, replace

from tailwatch.pipeline.access.grants import Grants
from tailwatch.pipeline.basics.errors import Code
from tailwatch.pipeline.basics.ordering import text_key
from tailwatch.pipeline.basics.times import LATEST
from tailwatch.pipeline.basics.values import same_json
from tailwatch.pipeline.clock.activity import SourceActivity
from tailwatch.pipeline.log.alerts import Alerting
from tailwatch.pipeline.log.pauses import USUAL_LAG, Labels, PausePeriod, matches

FORMAT = 2
"""The stored format that this release writes."""

Operation = Literal["created", "updated", "deleted"]
JsonObject = dict[str, Any]

Origin = bool | str
"""The source that a resource belongs to: `KESSEL`, `SESSIONS`, or the name of a declared source."""
KESSEL, SESSIONS = False, True


class Reporter(Struct, array_like=True, gc=False):
    """The system that reported a resource to Kessel."""

    type: str | None
    instance_id: str | None
    local_resource_id: str | None
    version: str | None
    api_href: str | None
    console_href: str | None


if TYPE_CHECKING:
    _Lazy = Any
else:
    _Lazy = Raw

_decode_reporter = json.Decoder(Reporter | None).decode
_decode_object = json.Decoder().decode


class Resource(Struct, array_like=True, gc=False):
    """The state of a Kessel resource, an agent session, or a row or object of a declared source.

    Most of a stored resource is its `reporter`, `labels` and `data`, which few of its readers need. So each
    of those stays `Raw` JSON in a `lazy_` field, until its property is first read and puts the value there.
    Such JSON was checked when it came in, so decoding it cannot fail. Encode a resource only as JSON.
    """

    id: str
    type: str | None = None
    workspace_id: str | None = None
    org_id: str | None = None
    created_at: int | None = None
    updated_at: int | None = None
    lazy_reporter: _Lazy = None
    lazy_labels: _Lazy = None
    lazy_data: _Lazy = None
    origin: Origin = KESSEL
    workspace_is_default: bool = False
    """Whether this agent session took its workspace from the settings, because no event named one."""
    seen_at: int | None = None
    """The effective time of its last event. Format 1 lacks it, so read `last_time` instead."""

    @property
    def reporter(self) -> Reporter | None:
        if type(value := self.lazy_reporter) is Raw:
            value = self.lazy_reporter = _decode_reporter(value)
        return value  # type: ignore[no-any-return]

    @reporter.setter
    def reporter(self, value: Reporter | None) -> None:
        self.lazy_reporter = value

    @property
    def labels(self) -> JsonObject | None:
        if type(value := self.lazy_labels) is Raw:
            value = self.lazy_labels = _decode_object(value)
        return value  # type: ignore[no-any-return]

    @labels.setter
    def labels(self, value: JsonObject | None) -> None:
        self.lazy_labels = value

    @property
    def data(self) -> JsonObject | None:
        if type(value := self.lazy_data) is Raw:
            value = self.lazy_data = _decode_object(value)
        return value  # type: ignore[no-any-return]

    @data.setter
    def data(self, value: JsonObject | None) -> None:
        self.lazy_data = value

    def __eq__(self, other: object) -> bool:
        return type(other) is Resource and self._values() == other._values()

    def __ne__(self, other: object) -> bool:
        return not self == other

    def _values(self) -> tuple[Any, ...]:
        # The properties come first, so that `astuple` finds the lazy fields decoded.
        return self.reporter, self.labels, self.data, astuple(self)

    @property
    def last_time(self) -> int | None:
        """The time from which `age(resource)` counts."""
        if self.seen_at is not None:
            return self.seen_at
        return self.created_at if self.updated_at is None else self.updated_at

    def dated(self, entered_at: int) -> "Resource":
        """Return it with a `last_time`. If it has no time of its own, that is when it entered the log."""
        return replace(self, seen_at=entered_at) if self.last_time is None else self

    def key(self) -> bytes:
        """A key that sorts by id, and keeps apart the resources of different sources that have one id.

        Declared sources can share an ending, because each of their ids begins with its source's name.
        """
        if self.origin is KESSEL:
            return kessel_key(self.id)
        return text_key(self.id) + (b"s" if self.origin is SESSIONS else b"d")


def kessel_key(resource_id: str) -> bytes:
    """The key of a Kessel resource. Every event needs one, so the usual case does without `text_key`."""
    return text_key(resource_id) + b"k" if "\0" in resource_id else resource_id.encode() + b"\0\x01k"


def resource_keys(resource_id: str) -> list[bytes]:
    """The keys that an id may stand for: Kessel's, an agent session's, and perhaps a declared source's."""
    name, colon, _ = resource_id.partition(":")
    origins: list[Origin] = [KESSEL, SESSIONS, name] if colon else [KESSEL, SESSIONS]
    return [Resource(resource_id, origin=origin).key() for origin in origins]


class Session(Struct, array_like=True, gc=False):
    """The fields that only an agent-session event has."""

    session_id: str
    run_id: str | None
    turn_id: str | None
    tool_call_id: str | None
    runtime: str | None
    native_session_id: str | None
    payload: Any


class Event(Struct, array_like=True, tag="event", tag_field="entry", gc=False):
    """An accepted change of a resource, with the resource's state after and before it."""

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
    """Whether it comes from an export or a snapshot. Views see such an event; `from events` does not."""

    def after(self) -> Resource | None:
        """The resource's state once this event is applied, or None if it was deleted."""
        return None if self.operation == "deleted" else self.resource

    @property
    def cause(self) -> str:
        """The name by which a delivery refers to this event.

        Only Kessel's event ids are unique in the log, so other events are named by their global_seq too.
        """
        is_unique = self.resource.origin is KESSEL and "\0" not in self.id
        return self.id if is_unique else f"{self.id}\0{self.global_seq}"


def read_cause(cause: str) -> tuple[str, int | None]:
    """Split a cause into the event id and the global_seq, if it has one.

    Never show that global_seq to a reader: it would reveal how many hidden entries there are.
    """
    event_id, separator, global_seq = cause.rpartition("\0")
    return (event_id, int(global_seq)) if separator and global_seq.isdecimal() else (cause, None)


class Tick(Struct, array_like=True, tag="tick", tag_field="entry", gc=False):
    """An entry that only advances the clock."""

    global_seq: int
    stamp: int


def owned_key(principal: str, name: str) -> str:
    """The key of a subscription made through the API.

    Each principal has its own names, because a clash would reveal another principal's subscription.
    """
    return f"{name}\n{principal}"


class Definition(Struct, frozen=True):
    """A durable subscription as the log records it. To change what it asks makes a new incarnation."""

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
    """True if it comes from the configuration, and False if it was made through the API."""
    sealed: str | None = None
    """Its secret parameters, encrypted."""
    alert: Alerting | None = None
    paused: bool = False
    """Whether the configuration pauses it."""
    paused_until: int = 0
    """The end of a pause that a command set in format 1. Edits keep it, and commands move it to `pauses`."""
    first_incarnation: str = ""
    """Stays the same through edits. Format 1 lacks it, so read `lineage` instead."""
    made_at: int = 0
    """The global_seq of the entry that made this incarnation, or 0 if that was in format 1."""
    repeats_past: bool = False
    """Whether it is an edit that will replay history which an earlier incarnation has delivered."""
    pauses: tuple[PausePeriod, ...] = ()
    """The pauses that commands have set. Edits keep them."""
    configured_pauses: tuple[PausePeriod, ...] = ()

    @property
    def lineage(self) -> str:
        """Names the subscription through all its edits. The keys of its alerts are made from this."""
        return self.first_incarnation or self.incarnation

    @property
    def is_outdated(self) -> bool:
        """Whether its state must be rebuilt, because format 1 read versions differently."""
        return self.made_at == 0 and "version(" in self.query

    def pauses_after(self, wall: int) -> list[PausePeriod]:
        """All its pauses that are in force at this time, or still to come."""
        pauses = [PausePeriod(0, LATEST, configured=True)] if self.paused else []
        pauses += (*self.configured_pauses, PausePeriod(0, self.paused_until), *self.pauses)
        return [each for each in pauses if wall < each.until]

    def pause_of(self, labels: Labels, wall: int) -> PausePeriod | None:
        """The longest pause in force that covers an alert. Get `labels` from `labels_to_match`."""
        covering = (each for each in self.pauses_after(wall) if matches(each.labels, labels))
        return max(
            (each for each in covering if each.is_in_force(wall)), key=attrgetter("until"), default=None
        )

    def paused_through(self, wall: int) -> int:
        """Until when all its alerts are paused, or 0 if they are not."""
        return pause.until if (pause := self.pause_of({}, wall)) else 0

    def is_paused(self, wall: int) -> bool:
        """Whether all its alerts are paused."""
        return {} in self.paused_labels(wall)

    def paused_labels(self, wall: int, stamp: int = 0) -> Sequence[dict[str, str]]:
        """The labels of each pause that holds alerts back now. One without labels holds back all.

        `stamp` is the log's clock where the subscription is reading. If that lags, the pauses of that time
        count too, or what came and went within a maintenance window would page after it.
        """
        if not (self.paused or self.paused_until or self.pauses or self.configured_pauses):
            return ()
        then = stamp if 0 < stamp < wall - USUAL_LAG else wall
        return [
            each.labels
            for each in self.pauses_after(then)
            if each.is_in_force(wall) or (each.set_at <= then and each.is_in_force(then))
        ]

    @property
    def key(self) -> str:
        return self.name if self.configured else owned_key(self.principal or "", self.name)

    def asks_the_same_as(self, other: "Definition") -> bool:
        mine, theirs = (
            [side.principal, side.query, side.parameters, side.sealed, side.start] for side in (self, other)
        )
        return same_json(mine, theirs)


class Subscribe(Struct, array_like=True, tag="subscribe", tag_field="entry"):
    """An entry that makes or changes a durable subscription."""

    global_seq: int
    stamp: int
    definition: Definition
    replaced: Definition | None = None
    """The incarnation that this entry ends. Retention may remove the entry that made that one."""
    written_at: int = 0
    """When it was ended, by the wall clock. The stamp is only that of the last tick or event."""


class Unsubscribe(Struct, array_like=True, tag="unsubscribe", tag_field="entry"):
    """An entry that deletes a durable subscription."""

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
    """None marks an entry that only removes an earlier stop, which no shard needs any more."""
    message: str = ""

    def covers(self, definition: Definition) -> bool:
        return definition.made_at < self.global_seq


class Revised(Struct, array_like=True, tag="revised", tag_field="entry"):
    """An entry for a new revision of an insight.

    The revision itself is stored outside the log, because its text may have to be erased.
    """

    global_seq: int
    stamp: int
    insight_id: str
    revision: int
    hash: str


Entry = Event | Tick | Subscribe | Unsubscribe | Stop | Revised


class TopicMarks(Struct, frozen=True):
    """What is needed to check that a source topic's stored offsets still refer to the same records."""

    id: str = ""
    """Kafka's id of the topic, which changes when the topic is recreated. Empty if it is not known."""
    last_read: dict[int, tuple[int, int]] = {}
    """By partition, the offset and the timestamp of the last record that was read."""
    generation: int = 0
    """How often the topic was recreated or truncated, so that its offsets were used again."""
    gap: str = ""
    """What last interrupted the reading of the topic, for `tailwatch status`."""
    gap_at: int = 0


class LastDelete(Struct, array_like=True, frozen=True):
    """The last delete in a partition of a Debezium source. Its tombstone, or a new key, may follow."""

    id: str
    position: str
    awaits_tombstone: bool = True


class Truncation(Struct, frozen=True):
    """The deletion of all of a source's resources, while it is under way. It takes many batches."""

    source: str
    event_id: str
    time: int
    next_key: bytes = b""


class Head(Struct, frozen=True):
    """The end of the log, with all that the sequencer needs to continue from there."""

    log: int = 0
    """The time at which the log was created, which identifies it."""
    batch: int = 0
    global_seq: int = field(default=0, name="seq")
    clock: int = 0
    events: int = 0
    offsets: dict[str, dict[int, int]] = {}
    """The next offset to read, by source topic and partition."""
    key: bytes = b""
    """A secret that is made at the first start. All workers share it if no keyring is configured."""
    insights: int = 0
    """The number of the last batch that changed the insight stream."""
    format: int = 1
    """The stored format in which this batch was written."""
    topics: dict[str, TopicMarks] = {}
    """By source topic."""
    swept: int = 0
    """The global_seq up to which expired event ids have been deleted."""
    activity: dict[str, SourceActivity] = field(default_factory=dict, name="pulses")
    """The state of each source. It is empty if there is a heartbeat topic."""
    waits_until: int = 0
    """The wall-clock time until which the log's clock is waiting for a stalled source."""
    last_deletes: dict[str, LastDelete] = {}
    """By source and partition."""
    truncation: Truncation | None = None


class Answer(Struct, array_like=True):
    """The sequencer's reply to a command. It is stored in the batch, but is not an entry."""

    command: str
    code: Code | None = None
    message: str = ""
    created: bool = False
    revision: int = 0
    count: int = 0
    verdicts: list[str] = []


class Batch(Struct):
    """Entries that become durable together, with the head that they lead to."""

    head: Head
    written_at: int
    entries: list[Entry]
    answers: list[Answer] = []
