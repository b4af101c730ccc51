"""Run subscriptions over records once, keeping no log."""

from collections.abc import Iterator, Sequence
from hashlib import blake2b
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from tailwatch.agents.embedded.inspections import Inspections
from tailwatch.pipeline.decoding.records import Record
from tailwatch.pipeline.engine.engine import Engine
from tailwatch.pipeline.language.programs.program import Program
from tailwatch.pipeline.log.entries import Definition
from tailwatch.pipeline.output.deliveries import Delivery
from tailwatch.pipeline.sequencing.references import Reference, ReferenceUpdate
from tailwatch.pipeline.sequencing.sequencer import Counts, Draft, Reject, SequencerSettings
from tailwatch.pipeline.subscriptions.subscription import Channel, DeliveryBuffer, Subscription
from tailwatch.runtime.clock import wall_clock
from tailwatch.tables.state.scratch import Scratch


class Step(NamedTuple):
    """The output of one step of a backtest."""

    deliveries: list[Delivery]
    rejects: Sequence[Reject] = ()


class Backtest:
    """A sequencer and one engine over temporary storage. Its methods yield output as it is made."""

    def __init__(
        self,
        subscriptions: Sequence[tuple[Definition, Program]],
        settings: SequencerSettings,
        inspections: Inspections | None = None,
        references: Sequence[Reference] = (),
    ) -> None:
        """`inspections` are shown every event. `references` are loaded before the first record."""
        self._references = references
        self._inspections = inspections
        self.counts = Counts()
        self._settings = settings
        self._tables = Scratch()
        self._buffer = DeliveryBuffer()
        self._engine = Engine(self._buffer)
        for definition, program in subscriptions:
            channel = Channel(replace(definition, incarnation=_incarnation(definition)), self._buffer)
            subscription = Subscription(channel, program, self._tables.state)
            subscription.begin_with_the_log()
            self._engine.add(subscription)

    @property
    def clock(self) -> int:
        """The log's clock. It moves once the last step of a batch has been taken."""
        return self._tables.head.clock

    @property
    def next_due(self) -> int | None:
        """The earliest clock at which a subscription may have something to do."""
        return min((due for due in self._engine.members.values() if due is not None), default=None)

    @property
    def waiting(self) -> set[str]:
        """The names of the subscriptions that have something to do when the clock moves on."""
        return {each.channel.definition.name for each, due in self._engine.members.items() if due is not None}

    def feed(self, records: Sequence[Record]) -> Iterator[Step]:
        if self._references and records:
            yield from self._load_references(self._first_time(records))
        while records or self._tables.head.truncation:
            draft = self._draft()
            records = records[draft.add(records) :]
            yield Step([], draft.rejects)
            yield from self._apply(draft)

    def tick(self, time: int) -> Iterator[Step]:
        yield from self._load_references(time)
        draft = self._draft()
        draft.tick(time)
        yield from self._apply(draft)

    def finish(self, until: int | None) -> Iterator[Step]:
        yield from self._load_references(until or 0)
        if until is not None:
            yield from self.tick(until)
        yield self.take()
        while not self._engine.end():
            yield self.take()
        yield self.take()

    def take(self) -> Step:
        """Return the deliveries that are waiting, such as a view's totals before any event."""
        return Step([delivery for _, delivery in self._buffer.take()])

    def close(self) -> None:
        self._tables.close()

    def _load_references(self, time: int) -> Iterator[Step]:
        """Load them at the time of the first record, so that they do not seem to be there since 1970."""
        references, self._references = self._references, ()
        for update in map(ReferenceUpdate, references):
            while not update.is_done:
                draft = self._draft()
                if time > draft.clock:
                    draft.tick(time)
                update.step(draft)
                yield from self._apply(draft)

    def _first_time(self, records: Sequence[Record]) -> int:
        trial = Draft(self._tables, self._settings, wall_clock())
        return next((trial.clock for record in records if trial.add([record]) and trial.clock), 0)

    def _draft(self) -> Draft:
        return Draft(self._tables, self._settings, wall_clock(), self.counts)

    def _apply(self, draft: Draft) -> Iterator[Step]:
        batch = draft.batch()
        if self._inspections and draft.accepted:
            self._inspections.take([each.event for each in draft.accepted])
        while (left := batch.head.global_seq - self._engine.position) > 0:
            self._engine.apply(batch.entries[-left:])
            yield self.take()
        self._tables.append(batch, draft.accepted)


def _incarnation(definition: Definition) -> str:
    """Derive the incarnation from the query, so that every run gives the same delivery ids."""
    asked = [definition.name, definition.query, definition.parameters]
    return blake2b(msgspec.json.encode(asked, order="deterministic"), digest_size=12).hexdigest()
