"""What goes to a sink in one attempt, and what is to be noted if that succeeds."""

from collections.abc import Sequence

from agents.host.delivery_reader import DeliveryReader
from agents.sinks.base import Sink
from agents.sinks.gate import Gate
from tables.shard_store import ShardStore
from tables.sink_ledger import Edit, Outgoing, Route

_BYTES = 2 * 1024 * 1024
_STEPS = 500


class Batch:
    def __init__(self, name: str, sink: Sink, store: ShardStore, most: int) -> None:
        self.sink, self.edit = sink, Edit()
        self.outgoing: list[Outgoing] = []
        self.gates: dict[str, Gate] = {}
        self.readers: dict[str, DeliveryReader] = {}
        """Both by incarnation."""
        self.steps = 0
        """A batch may make progress and yet have nothing to send."""
        self.only_repeats = False
        self._name, self._store, self._most = name, store, most
        self._bytes = 0

    @property
    def room(self) -> int:
        return 0 if self._bytes >= _BYTES or self.steps >= _STEPS else self._most - len(self.outgoing)

    def add(self, outgoing: Sequence[Outgoing]) -> None:
        self.outgoing += outgoing
        self.steps += 1
        self._bytes += sum(len(each.delivery) for each in outgoing)

    def gate(self, incarnation: str) -> Gate:
        if incarnation not in self.gates:
            route = Route(self._name, incarnation)
            self.gates[incarnation] = Gate(self.sink, route, self._store.ledger, self.edit)
        return self.gates[incarnation]

    def settle(self) -> None:
        """Cursors and the ledger change together, so that one checkpoint has both."""
        for gate in self.gates.values():
            gate.close()
        self.edit.apply()
        for incarnation, reader in self.readers.items():
            self._store.acknowledge(
                self._name, incarnation, reader.sent, reader.withheld_from, reader.written_at
            )
