"""What goes to a sink in one attempt, and how the cursors and the ledger change if it succeeds."""

import math
import time
from collections.abc import Sequence
from typing import Literal

from tailwatch.agents.sinks.base import PassedOver, Sink
from tailwatch.agents.sinks.context import SinkShard
from tailwatch.agents.sinks.dispatch.backoffs import Flow
from tailwatch.agents.sinks.dispatch.checker import Checker
from tailwatch.agents.sinks.dispatch.gate import Gate
from tailwatch.agents.sinks.health import SinkCounts
from tailwatch.agents.sinks.text.wording import key_of
from tailwatch.pipeline.access.grants import Grants
from tailwatch.pipeline.output.deliveries import VIEW_KINDS
from tailwatch.runtime.clock import wall_clock
from tailwatch.runtime.scheduler import Principal
from tailwatch.tables.shards.fates import FateNotes, noted_fate
from tailwatch.tables.shards.sink_ledger import Edit, Fate, Lane, Outgoing, Queued

_BYTES = 2 * 1024 * 1024
_STEPS = 500


class Shipment:
    """The messages of one attempt, with the changes to the ledger that are waiting for its outcome."""

    def __init__(self, name: str, sink: Sink, runner: SinkShard, most: int) -> None:
        self.sink, self.edit = sink, Edit()
        self.fates = FateNotes(runner.store.ledger, name)
        self.outgoing: list[Outgoing] = []
        self.gates: dict[Lane, Gate] = {}
        self.read_to: dict[str, tuple[int, int]] = {}
        """For each incarnation, the last delivery that was read and when it was written."""
        self.dequeued: list[tuple[Lane, bytes]] = []
        """The places in the queue of the messages that came from there."""
        self.steps = 0
        """How often it has made progress. It can do so and still have nothing to send."""
        self.repeats: Literal["firing", "doubts"] | None = None
        """What it sends again, if it holds no new messages. Such a shipment is never parked."""
        self._name, self._runner, self._most = name, runner, most
        self.source: int | None = None
        """The index of the gatherer's source that filled it. A shipment never mixes sources."""
        self.lanes: dict[Lane, Principal] = {}
        """The lanes on which it has made progress."""
        self.has_failed, self.cause = False, ""
        self._bytes = 0
        self.is_full = False
        self.room = most
        """How many more messages it takes. This is 0 once its time for filling is over."""
        self._deadline = math.inf

    @property
    def principals(self) -> list[Principal]:
        return list(dict.fromkeys(self.lanes.values()))

    @property
    def has_withheld(self) -> bool:
        return any(gate.has_withheld for gate in self.gates.values())

    def flows(self) -> dict[Flow, Principal]:
        """The flows that it has messages of, each with its principal."""
        flows = {(each.lineage, each.principal): None for each in self.outgoing}
        return {
            Flow(Lane(self._name, lineage), bool(self.repeats)): principal for lineage, principal in flows
        }

    def fill_until(self, deadline: float) -> None:
        """Allow filling until this `time.monotonic`."""
        self._deadline, self.room = deadline, 0 if self.is_full else self._most - len(self.outgoing)

    def takes(self, lane: Lane) -> bool:
        """A sink that takes one message at a time gets one lane, so that a hang blocks no other."""
        return self.room > 0 and (self._most > 1 or not self.lanes or lane in self.lanes)

    def add(self, lane: Lane, principal: Principal, outgoing: Sequence[Outgoing]) -> None:
        self.lanes[lane] = principal
        self.outgoing += outgoing
        self.steps += 1
        self._bytes += sum(len(each.delivery) for each in outgoing)
        room = self._most - len(self.outgoing)
        self.is_full = room <= 0 or self._bytes >= _BYTES or self.steps >= _STEPS
        self.room = 0 if self.is_full or time.monotonic() >= self._deadline else room

    def gate(self, lane: Lane, grants: Grants) -> Gate:
        if lane not in self.gates:
            runner = self._runner
            self.gates[lane] = Gate(
                self.sink, lane, runner.store.ledger, self.edit, self.fates, Checker(runner, grants)
            )
        return self.gates[lane]

    def settle(self, counts: SinkCounts) -> None:
        """Record that its messages have been sent or parked."""
        ledger = self._runner.store.ledger
        for lane, name in self.dequeued:
            ledger.queue.put(lane, name, None)
        # A newer change settles a doubt only once it is sent, since until then it may be withheld.
        for each in self.outgoing if ledger.doubts.sizes[self._name] and not self.repeats else ():
            if each.kind in VIEW_KINDS:
                ledger.doubts.put(Lane(self._name, each.lineage), key_of(each).encode(), None)
        self._note_decisions(counts)

    def note_sent(self, passed_over: PassedOver) -> None:
        """After `settle`, note the fates that the cursors do not tell: mainly of messages that had waited."""
        if self.repeats == "firing":
            return
        ledger, sent = self._runner.store.ledger, Fate("sent", wall_clock())
        for each in self.outgoing if self.dequeued or self.repeats or self.sink.has_chats else ():
            fate = noted_fate(ledger, Lane(self._name, each.incarnation), each.seq)
            if self.repeats or (fate and fate.code in ("queued", "burst")):
                self.fates.add(each, sent)
        for each, reason in passed_over:
            self.fates.add(each, reason)
        self.fates.apply()

    def defer(self, counts: SinkCounts) -> None:
        """Make its decisions final, and leave its messages in the queue to be sent from there.

        A receiver drops an id that it has already had. If a second attempt decided anew, it could put an
        older state in front of a message that had already arrived, and the receiver would keep the older one.
        """
        runner = self._runner
        for each in () if self.dequeued else self.outgoing:
            queued = Queued(runner.forgetter.blanked(each), each.written_at)
            runner.store.ledger.queue.append(Lane(self._name, each.lineage), queued)
            if each.audience != "chats":  # a chat's copy has been waiting since its burst began
                self.fates.add(each, Fate("queued"))
        self._note_decisions(counts)

    def _note_decisions(self, counts: SinkCounts) -> None:
        """Cursors and the ledger change together, so that one checkpoint has both."""
        for gate in self.gates.values():
            gate.close()
            counts.held_back += gate.held_back
        self.edit.apply()
        self.fates.apply()
        for incarnation, (seq, written_at) in self.read_to.items():
            self._runner.store.acknowledge(self._name, incarnation, seq, written_at)
