"""The ledger: a shard's record of what each sink was told, and of what it still has to be told.

The ledger is a set of *sections*, one for each kind of record. A record's key is the section's prefix, the
sink, the subscription's lineage and a name, so the records of one lane lie together. The lineage is the
subscription's first incarnation, which lets an alert outlive an edit.

Changes stay in memory until the shard's next checkpoint stores them, together with the sinks' cursors. The
delivery log and the stored grants write their own keys of the state through the same buffer.
`agents/sinks/dispatch/pump.py` explains how the records are used.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from heapq import merge
from itertools import groupby, islice
from operator import itemgetter
from typing import Any, Generic, Literal, NamedTuple, TypeVar

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace
from sortedcontainers import SortedList

from tailwatch.pipeline.basics.ordering import int_from_key, int_key, prefix_end
from tailwatch.pipeline.log.alerts import Alert
from tailwatch.pipeline.log.entries import Definition, JsonObject
from tailwatch.pipeline.output.deliveries import Shown, decode_delivery
from tailwatch.tables.storage.database import Table, Writes

T = TypeVar("T")
Reason = Literal["ended", "changed", "skipped", "restored", "unsure", "upgraded"]
"""Why a sink may be wrong about a view:

ended      the subscription was edited, stopped or removed, or lost the sink
changed    it gained the sink, or its grants or its `snapshot` changed
skipped    the sink did not get some of its deliveries
restored   the store was restored, and the sink may have been told more since the backup
unsure     retention removed deliveries that the sink may have had just before a crash
upgraded   the ledger is from stored format 1, which kept less
"""
FateCode = Literal[
    "sent", "queued", "burst", "pause", "throttle", "grants", "parked", "discarded", "expired", "refused",
    "digest", "unchanged", "snapshot", "never_told", "superseded", "replayed", "not_taken", "no_insight",
    "unknown",
]  # fmt: skip
"""`agents/host/shards/fate_reader.py` says what each of these means."""
_PAGE = 200
_encode = msgspec.json.Encoder().encode


class Lane(NamedTuple):
    """One subscription's way to one sink, through all the subscription's edits."""

    sink: str
    lineage: str


class Outgoing(Struct, array_like=True):
    """A delivery on its way to a sink, with all that is needed to check it against grants once more."""

    incarnation: str
    subscription: str
    key: str
    principal: str | None
    seq: int
    kind: str
    written_at: int
    delivery: Raw
    grants: bytes
    shown: Shown | None
    causes: Sequence[str]
    alert: Alert | None = None
    first_incarnation: str = ""
    text_columns: Sequence[str] = ()
    audience: Literal["all", "chats", "pagers"] = "all"
    """Which of a sink's services get it. They differ only where a burst becomes a digest."""
    is_stored: bool = False
    """Whether it is the delivery that is stored under its seq. A correction only borrows that seq."""
    fired_by: str = ""
    """The id of the delivery with which its alert fired, for a sink that `follows_alerts`."""
    began: int = 0
    """When its alert began by the log's clock, or 0 if that is unknown. Sinks are told when it was stored."""

    @property
    def lineage(self) -> str:
        return self.first_incarnation or self.incarnation


class LaneState(Struct, omit_defaults=True):
    """A lane's throttle and failures. It is stored only while it differs from the default."""

    sent_at: list[int] = []
    """When the lane's latest messages were made, for the throttle."""
    held_back: int = 0
    held_from: int = 0
    """The seq of the first delivery that `held_back` counts."""
    failing_since: int | None = None
    last_turn: int = 0
    """The last place that was given out in the order of waiting alerts."""


class OpenAlert(Struct, array_like=True):
    """A row that a view holds, as far as one sink has read."""

    latest: Outgoing
    told: bool
    """Whether the sink knows that it is firing."""
    waiting_from: int | None = None
    """Its place in the order of waiting alerts, if the sink has not been told `latest`."""


class Reconciliation(Struct, omit_defaults=True):
    """How far the comparison of a sink's open alerts with their view has got."""

    key: str
    """The subscription's key."""
    reasons: list[str]
    incarnation: str = ""
    floor: int = 0
    """The subscription's seq when the listing began. An alert from before that was not in the listing."""
    listed_to: bytes | None = None
    swept_to: bytes | None = b""
    """Where the listing and the sweep continue. Each is None once it is done."""
    is_unsure: bool = False
    """Whether the sweep has passed over an alert that it must look at again."""
    not_before: int = 0
    restored: Definition | None = None
    """The view whose sink is owed a `restored` notice, even if the view is removed before that is sent."""


class Burst(Struct):
    """Messages that may become one digest."""

    counts: dict[str, int] = {}
    """The number of messages with each status."""
    first: list[Outgoing] = []

    @property
    def size(self) -> int:
        return sum(self.counts.values())


class Queued(Struct, array_like=True):
    """A message that is sent before the lane's next deliveries."""

    outgoing: Outgoing
    queued_at: int
    restates: bool = False
    """Whether to send the alert's present state instead, if that has changed since `outgoing`."""


class Parked(Struct, array_like=True):
    """A message that the sink finally failed to take."""

    outgoing: Outgoing
    parked_at: int
    cause: str


class Doubt(Struct, array_like=True):
    """The last message about an alert was parked, so the sink may be wrong about it."""

    outgoing: Outgoing
    parked_at: int
    parked_as: bytes


class Failing(Struct, array_like=True):
    """The stored backoff of a lane, or of a whole sink, which is kept under an empty lineage."""

    since: int
    attempts: int
    not_before: int
    cause: str


class Fate(Struct, array_like=True, frozen=True):
    """What became of a delivery at one sink."""

    code: FateCode
    at: int = 0
    cause: str = ""


class Span(Struct, array_like=True):
    """Consecutive deliveries with the same fate. It is named by the last one's seq."""

    first: int
    fate: Fate


class Ended(Struct, array_like=True):
    """An incarnation that an edit has ended, and whose deliveries may still be retained."""

    incarnation: str
    at: int


class _Layer:
    """Writes that the table does not have yet. Their keys are sorted only when a scan needs that."""

    def __init__(self) -> None:
        self.writes: dict[bytes, bytes | None] = {}
        self._sorted = SortedList()
        self._unsorted: list[bytes] = []

    def put(self, key: bytes, value: bytes | None) -> None:
        if key not in self.writes:
            self._unsorted.append(key)
        self.writes[key] = value

    def between(self, start: bytes, stop: bytes) -> Iterator[tuple[bytes, bytes | None]]:
        self._sorted.update(self._unsorted)
        self._unsorted.clear()
        return ((key, self.writes[key]) for key in self._sorted.irange(start, stop, (True, False)))


class Ledger:
    """The sections, over a write buffer. Writes stay readable while a checkpoint is storing them."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._changed, self._in_flight = _Layer(), _Layer()
        self.lane_states = Section(self, b"l", LaneState)
        self.alerts = Owned(self, b"a", OpenAlert)
        """The open alerts, by their keys."""
        self.waiting = Section(self, b"h", str)
        """The keys of the alerts that are held back, oldest first."""
        self.queue = Messages(self, b"q", Queued)
        self.parked = Messages(self, b"k", Parked)
        self.doubts = Owned(self, b"u", Doubt)
        """The doubts, by their alerts' keys."""
        self.failing = Section(self, b"f", Failing)
        self.requests = Section(self, b"n", str)
        """Requests to reconcile a lane. Each is named by its reason, and holds the subscription's key."""
        self.reconciliations = Section(self, b"c", Reconciliation)
        self.bursts = Owned(self, b"b", Burst)
        self.unused = Section(self, b"U", int)
        """Since when a lane has lacked its sink or its subscription."""
        self.fates = Section(self, b"F", Span)
        """These are kept by incarnation instead of by lineage, and expire with the deliveries (`fates.py`).
        """
        self.edits = Section(self, b"E", Ended)
        """Each subscription's earlier incarnations, oldest first. They are kept under an empty sink."""
        self.messages: Sequence[Messages[Any]] = self.parked, self.queue
        self.with_messages: Sequence[Owned[Any]] = *self.messages, self.alerts, self.doubts, self.bursts
        """The sections whose records hold messages; see `messages_in`."""
        self.sections: Sequence[Section[Any]] = (
            self.waiting,  # before the alerts that it points to, so that they can be erased in this order
            self.requests,
            self.reconciliations,
            *self.with_messages,
            self.lane_states,
            self.failing,
        )

    @property
    def has_changes(self) -> bool:
        return bool(self._changed.writes)

    def request(self, definition: Definition, sinks: Iterable[str], reason: Reason) -> None:
        """Have these sinks reconciled with the subscription."""
        for sink in sinks:
            self.requests.put(Lane(sink, definition.lineage), reason.encode(), definition.key)

    def state_of(self, lane: Lane) -> LaneState:
        return self.lane_states.get(lane) or LaneState()

    def principal_of(self, lane: Lane) -> str | None:
        """The lane's principal, if any of its records holds a message that names one."""
        return next((each.principals[lane] for each in self.with_messages if lane in each.principals), None)

    def owe_restore_notice(self, definition: Definition, sinks: Iterable[str]) -> None:
        """Have the next reconciliation of each of these sinks end with a `restored` notice."""
        for sink in sinks:
            lane = Lane(sink, definition.lineage)
            work = self.reconciliations.get(lane) or Reconciliation(definition.key, [])
            self.reconciliations.put(lane, b"", replace(work, restored=definition))

    def firing(self, lane: Lane) -> list[JsonObject]:
        """The rows of the notice of a restore: one for each alert that the sink knows to be firing."""
        told = ((key, each.latest) for key, each in self.alerts.items(lane) if each.told)
        return [{"alertKey": key.decode(), "key": decode_delivery(each.delivery).key} for key, each in told]

    def drain(self) -> Writes:
        self._in_flight, self._changed = self._changed, _Layer()
        return list(self._in_flight.writes.items())

    def note_written(self) -> None:
        self._in_flight = _Layer()

    def read(self, key: bytes) -> bytes | None:
        for writes in (self._changed.writes, self._in_flight.writes):
            if key in writes:
                return writes[key]
        return self._table.get(key)

    def write(self, key: bytes, value: bytes | None) -> None:
        self._changed.put(key, value)

    def scan(self, start: bytes, stop: bytes) -> Iterator[tuple[bytes, bytes]]:
        layers = [layer.between(start, stop) for layer in (self._changed, self._in_flight)]
        for key, versions in groupby(
            merge(*layers, self._table.scan(start, stop), key=itemgetter(0)), itemgetter(0)
        ):
            if (value := next(versions)[1]) is not None:
                yield key, value


class Section(Generic[T]):
    """Records of one kind, in order within each lane."""

    def __init__(self, ledger: Ledger, prefix: bytes, kind: type[T]) -> None:
        self._ledger, self._prefix, self._decode = ledger, prefix, msgspec.json.Decoder(kind).decode
        self.sizes: defaultdict[str, Counter[str]] = defaultdict(Counter)
        """The number of records, by sink and then lineage."""
        self._bounds: dict[Lane, tuple[bytes, bytes]] = {}
        """The range of each lane's names. It keeps a scan from passing over RocksDB's tombstones."""
        for key, stored in ledger.scan(prefix, prefix_end(prefix)):
            sink, lineage, name = key[1:].split(b"\0", 2)
            self._count(Lane(sink.decode(), lineage.decode()), name, stored)

    def size(self, lane: Lane) -> int:
        return self.sizes[lane.sink][lane.lineage]

    def lanes(self, sink: str) -> list[Lane]:
        return [Lane(sink, lineage) for lineage in self.sizes[sink]]

    def all_lanes(self) -> list[Lane]:
        return list(self._bounds)

    def items(self, lane: Lane, start: bytes = b"") -> Iterator[tuple[bytes, T]]:
        """Iterate a page at a time, so that the caller may change the lane meanwhile."""
        while page := self.page(lane, _PAGE, start):
            yield from page
            start = page[-1][0] + b"\0"

    def get(self, lane: Lane, name: bytes = b"") -> T | None:
        stored = self._ledger.read(self._key(lane, name)) if lane in self._bounds else None
        return None if stored is None else self._decode(stored)

    def put(self, lane: Lane, name: bytes, value: T | None, existed: bool | None = None) -> None:
        """Write a record, or delete it if `value` is None. Passing `existed` saves a read."""
        key = self._key(lane, name)
        if existed is None:
            existed = lane in self._bounds and self._ledger.read(key) is not None
        stored = None if value is None else _encode(value)
        if existed or stored:
            self._ledger.write(key, stored)
        if existed != (stored is not None):
            self._count(lane, name, stored)

    def append(self, lane: Lane, value: T) -> bytes:
        """Add a record after the lane's last one, and return its name."""
        last = int_from_key(self._bounds[lane][1][:8]) if lane in self._bounds else 0
        self.put(lane, name := int_key(last + 1), value)
        return name

    def page(self, lane: Lane, limit: int, start: bytes = b"") -> list[tuple[bytes, T]]:
        if lane not in self._bounds:
            return []
        least, greatest = self._bounds[lane]
        if start > greatest:
            return []
        prefix = self._key(lane, b"")
        items = self._ledger.scan(prefix + max(start, least), prefix + greatest + b"\0")
        page = [(key[len(prefix) :], self._decode(value)) for key, value in islice(items, limit)]
        if page and start <= least:
            self._bounds[lane] = page[0][0], greatest
        return page

    def _key(self, lane: Lane, name: bytes) -> bytes:
        return b"%b%b\0%b\0%b" % (self._prefix, lane.sink.encode(), lane.lineage.encode(), name)

    def _count(self, lane: Lane, name: bytes, added: bytes | None) -> None:
        """Count a record that was added, or one that was removed if `added` is None."""
        sizes = self.sizes[lane.sink]
        sizes[lane.lineage] += 1 if added else -1
        least, greatest = self._bounds.get(lane, (name, name))
        self._bounds[lane] = min(least, name), max(greatest, name)
        if not sizes[lane.lineage]:
            del sizes[lane.lineage], self._bounds[lane]


class Owned(Section[T]):
    """A section whose records hold messages, and so show which principal owns each lane."""

    def __init__(self, ledger: Ledger, prefix: bytes, kind: type[T]) -> None:
        self.principals: dict[Lane, str | None] = {}
        self.lanes_by: defaultdict[str, dict[str | None, dict[Lane, None]]] = defaultdict(dict)
        """The lanes, by sink and then principal."""
        super().__init__(ledger, prefix, kind)

    def lanes_of(self, principal: str | None) -> list[Lane]:
        return [lane for of_sink in self.lanes_by.values() for lane in of_sink.get(principal, ())]

    def _count(self, lane: Lane, name: bytes, added: bytes | None) -> None:
        super()._count(lane, name, added)
        of_sink = self.lanes_by[lane.sink]
        if added and lane not in self.principals:
            record: Any = self._decode(added)
            principal = self.principals[lane] = messages_in(record)[0].principal
            of_sink.setdefault(principal, {})[lane] = None
        elif not self.size(lane):
            principal = self.principals.pop(lane)
            del of_sink[principal][lane]
            if not of_sink[principal]:
                del of_sink[principal]


class Messages(Owned[T]):
    """A section whose bytes count against the budgets of principals."""

    def __init__(self, ledger: Ledger, prefix: bytes, kind: type[T]) -> None:
        self.bytes_of: Counter[str | None] = Counter()
        super().__init__(ledger, prefix, kind)

    def put(self, lane: Lane, name: bytes, value: T | None, existed: bool | None = None) -> None:
        if old := lane in self.principals and self._ledger.read(self._key(lane, name)):
            principal = self.principals[lane]
            self.bytes_of[principal] -= len(old)
            if not self.bytes_of[principal]:
                del self.bytes_of[principal]
            super().put(lane, name, None, existed=True)
        super().put(lane, name, value, existed=False)

    def _count(self, lane: Lane, name: bytes, added: bytes | None) -> None:
        super()._count(lane, name, added)
        if added:
            self.bytes_of[self.principals[lane]] += len(added)


class Edit:
    """Changes to a ledger that count only once the messages that go with them have been sent."""

    def __init__(self) -> None:
        self._puts: dict[tuple[Section[Any], Lane, bytes], Any] = {}
        self._existed: dict[tuple[Section[Any], Lane, bytes], bool] = {}

    def get(self, section: Section[T], lane: Lane, name: bytes = b"") -> T | None:
        """Read through the edit. Until it is applied, nobody else may add or remove that record."""
        place = section, lane, name
        value: T | None = self._puts.get(place)
        if value is None and place not in self._puts:
            value = section.get(lane, name)
            self._existed[place] = value is not None
        return value

    def put(self, section: Section[T], lane: Lane, name: bytes, value: T | None) -> None:
        self._puts[section, lane, name] = value

    def apply(self) -> None:
        for place, value in self._puts.items():
            section, lane, name = place
            section.put(lane, name, value, self._existed.get(place))


def messages_in(record: Queued | Parked | Doubt | OpenAlert | Burst) -> Sequence[Outgoing]:
    if isinstance(record, Burst):
        return record.first
    return [record.latest if isinstance(record, OpenAlert) else record.outgoing]
