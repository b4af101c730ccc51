"""Drive the sequencer and an engine with no storage under them."""

from itertools import islice

import msgspec
from sortedcontainers import SortedDict

from tailwatch.pipeline.basics.times import LATEST
from tailwatch.pipeline.engine.engine import Engine
from tailwatch.pipeline.language.programs.compiler import compile_query
from tailwatch.pipeline.language.syntax.limits import DEFAULT_LIMITS
from tailwatch.pipeline.log.entries import Definition, Head
from tailwatch.pipeline.sequencing.sequencer import Draft, SequencerSettings
from tailwatch.pipeline.subscriptions.subscription import Channel, DeliveryBuffer, Subscription
from tests.properties.streams import product_grants, record_of


class MemoryState:
    def __init__(self):
        self.items = SortedDict()
        self.get, self.put = self.items.get, self.items.__setitem__

    def delete(self, key):
        self.items.pop(key, None)

    def scan(self, start, stop, limit, reverse=False):
        keys = self.items.irange(start, stop, (True, False), reverse)
        return [(key, self.items[key]) for key in islice(keys, limit)]


class EmptyInventory:
    head = Head()

    def resource(self, key):
        return None, b""

    def sighting(self, id_hash):
        return None

    def sightings(self, id_hashes):
        return {}


class MemoryHost:
    """Subscriptions that are all there from the beginning of the log."""

    def __init__(self, definitions, limits=DEFAULT_LIMITS, programs=None):
        """`programs`, by name, saves compiling the same queries for many hosts."""
        self.state = MemoryState()
        self.subscriptions = {}
        self.deliveries = {definition.name: [] for definition in definitions}
        self._buffer = DeliveryBuffer()
        self.engine = Engine(self._buffer)
        for definition in definitions:
            program = programs[definition.name] if programs else _compile(definition, limits)
            subscription = Subscription(Channel(definition, self._buffer), program, self.state)
            subscription.begin_with_the_log()
            self.engine.add(subscription)
            self.subscriptions[definition.name] = subscription
        self._take()

    def apply(self, entries):
        taken = []
        while left := [entry for entry in entries if entry.global_seq > self.engine.position]:
            self.engine.apply(left)
            taken += self._take()
        return taken

    def end(self):
        taken = []
        while not self.engine.end():
            taken += self._take()
        return taken + self._take()

    def _take(self):
        taken = [as_read(delivery) for _, delivery in self._buffer.take()]
        for delivery in taken:
            self.deliveries[delivery["subscription"]].append(delivery)
        return taken


def _compile(definition, limits):
    return compile_query(definition.query, definition.parameters, limits=limits)


def define(query, grants=None, name="s", start="earliest"):
    return Definition(name, "p", query.text, query.parameters, start, (), product_grants(grants), name)


def add_to(draft, stream):
    for item in stream:
        if isinstance(item, int):
            draft.tick(item)
        else:
            draft.add([record_of(item)])
    assert all("a session cannot move" in reject.cause for reject in draft.rejects)


def entries_by_item(stream):
    """For each item of the stream, its one entry, or none if it is a duplicate or would move a session."""
    draft, grouped, count = Draft(EmptyInventory(), SequencerSettings(), LATEST), [], 0
    for item in stream:
        add_to(draft, [item])
        entries = draft.batch().entries
        grouped.append(entries[count:])
        count = len(entries)
    return grouped


def entries_of(stream):
    return [entry for entries in entries_by_item(stream) for entry in entries]


def as_read(delivery):
    return msgspec.json.decode(msgspec.json.encode(delivery))
