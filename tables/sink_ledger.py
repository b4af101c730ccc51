"""What a shard remembers for its sinks beside their cursors, and stores in the same checkpoints."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from heapq import merge
from itertools import groupby, islice
from operator import itemgetter
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec
from msgspec import Raw, Struct
from sortedcontainers import SortedDict

from pipeline.alerts import Alert
from pipeline.deliveries import Shown
from pipeline.ordering import int_from_key, int_key, prefix_end
from tables.database import Table, Writes

T = TypeVar("T")


class Route(NamedTuple):
    """From one subscription to one sink."""

    sink: str
    incarnation: str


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


class Lane(Struct, omit_defaults=True):
    """A route has one only while something in it differs from the default."""

    sent_at: list[int] = []
    """When its latest messages were made, for the throttle."""
    held_back: int = 0
    held_from: int = 0
    """The seq of the first delivery that `held_back` counts."""
    failing_since: int | None = None
    ending: bool = False
    """Deliveries were lost, so all its alerts are resolved before anything else is sent."""
    after_gap: bool = False
    withholding: bool = False
    """Whether the last delivery was a `withheld` notice."""


class OpenAlert(Struct, array_like=True):
    latest: Outgoing
    told: bool
    waiting_from: int | None = None
    """The seq since which the sink has not been told the latest."""


class Queued(Struct, array_like=True):
    """Sent before the route's next deliveries."""

    outgoing: Outgoing
    queued_at: int
    restates: bool = False
    """It stands for the present state of its alert, if that is not what `outgoing` has just said."""


class Parked(Struct, array_like=True):
    outgoing: Outgoing
    parked_at: int
    cause: str


class Failing(Struct, array_like=True):
    """Of a whole sink."""

    since: int
    attempts: int
    not_before: int
    cause: str


class Ledger:
    """Sinks work while a checkpoint is being made durable, so what it took stays readable until then."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._changed: SortedDict = SortedDict()
        self._in_flight: SortedDict = SortedDict()
        self.lanes = Section(self, b"l", Lane)
        self.alerts = Section(self, b"a", OpenAlert)
        """By the alert's key."""
        self.waiting = Section(self, b"h", str)
        """The keys of the alerts that are held back, oldest first."""
        self.queue = Section(self, b"q", Queued)
        self.parked = Section(self, b"k", Parked)
        self.failing = Section(self, b"f", Failing)

    @property
    def has_changes(self) -> bool:
        return bool(self._changed)

    def drain(self) -> Writes:
        self._in_flight, self._changed = self._changed, SortedDict()
        return list(self._in_flight.items())

    def note_written(self) -> None:
        self._in_flight = SortedDict()

    def read(self, key: bytes) -> bytes | None:
        for layer in (self._changed, self._in_flight):
            if key in layer:
                value: bytes | None = layer[key]
                return value
        return self._table.get(key)

    def write(self, key: bytes, value: bytes | None) -> None:
        self._changed[key] = value

    def scan(self, start: bytes, stop: bytes) -> Iterator[tuple[bytes, bytes]]:
        layers = [_between(layer, start, stop) for layer in (self._changed, self._in_flight)]
        for key, versions in groupby(
            merge(*layers, self._table.scan(start, stop), key=itemgetter(0)), itemgetter(0)
        ):
            if (value := next(versions)[1]) is not None:
                yield key, value


class Section(Generic[T]):
    """Records of one kind, in order within each route."""

    def __init__(self, ledger: Ledger, prefix: bytes, kind: type[T]) -> None:
        self._ledger, self._prefix, self._decode = ledger, prefix, msgspec.json.Decoder(kind).decode
        self.sizes: defaultdict[str, Counter[str]] = defaultdict(Counter)
        """By sink, then incarnation."""
        self._bounds: dict[Route, tuple[bytes, bytes]] = {}
        """No name lies outside. A queue's scan would otherwise wade through all that it has deleted."""
        for key, _ in ledger.scan(prefix, prefix_end(prefix)):
            sink, incarnation, name = key[1:].split(b"\0", 2)
            self._count(Route(sink.decode(), incarnation.decode()), name, 1)

    def size(self, route: Route) -> int:
        return self.sizes[route.sink][route.incarnation]

    def routes(self, sink: str) -> list[Route]:
        return [Route(sink, incarnation) for incarnation in self.sizes[sink]]

    def get(self, route: Route, name: bytes = b"") -> T | None:
        stored = self._ledger.read(self._key(route, name)) if route in self._bounds else None
        return None if stored is None else self._decode(stored)

    def put(self, route: Route, name: bytes, value: T | None) -> None:
        key = self._key(route, name)
        existed = route in self._bounds and self._ledger.read(key) is not None
        if existed or value is not None:
            self._ledger.write(key, None if value is None else msgspec.json.encode(value))
            self._count(route, name, (value is not None) - existed)

    def append(self, route: Route, value: T) -> None:
        last = int_from_key(self._bounds[route][1]) if route in self._bounds else 0
        self.put(route, int_key(last + 1), value)

    def page(self, route: Route, limit: int, start: bytes = b"") -> list[tuple[bytes, T]]:
        if route not in self._bounds:
            return []
        least, greatest = self._bounds[route]
        prefix = self._key(route, b"")
        items = self._ledger.scan(prefix + max(start, least), prefix + greatest + b"\0")
        page = [(key[len(prefix) :], self._decode(value)) for key, value in islice(items, limit)]
        if page and start <= least:
            self._bounds[route] = page[0][0], greatest
        return page

    def _key(self, route: Route, name: bytes) -> bytes:
        return b"%b%b\0%b\0%b" % (self._prefix, route.sink.encode(), route.incarnation.encode(), name)

    def _count(self, route: Route, name: bytes, change: int) -> None:
        sizes = self.sizes[route.sink]
        sizes[route.incarnation] += change
        least, greatest = self._bounds.get(route, (name, name))
        self._bounds[route] = min(least, name), max(greatest, name)
        if not sizes[route.incarnation]:
            del sizes[route.incarnation], self._bounds[route]


class Edit:
    """Changes to a ledger that count only once the messages that go with them have been sent."""

    def __init__(self) -> None:
        self._puts: dict[tuple[Section[Any], Route, bytes], Any] = {}

    def get(self, section: Section[T], route: Route, name: bytes = b"") -> T | None:
        place = section, route, name
        value: T | None = self._puts[place] if place in self._puts else section.get(route, name)
        return value

    def put(self, section: Section[T], route: Route, name: bytes, value: T | None) -> None:
        self._puts[section, route, name] = value

    def apply(self) -> None:
        for (section, route, name), value in self._puts.items():
            section.put(route, name, value)


def _between(layer: SortedDict, start: bytes, stop: bytes) -> Iterator[tuple[bytes, Any]]:
    return ((key, layer[key]) for key in layer.irange(start, stop, (True, False)))
