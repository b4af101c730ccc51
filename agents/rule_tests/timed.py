"""A backtest that tells when each delivery is made."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from agents.embedded.backtest import Backtest, Step
from pipeline.decoding.records import Record
from pipeline.deliveries import Delivery
from pipeline.entries import Definition
from pipeline.language.program import Program
from pipeline.sequencer import Reject, SequencerSettings


class Timed(NamedTuple):
    at: int
    delivery: Delivery


class TimedBacktest(Backtest):
    """The clock stops at each moment when something is due, as a worker's ticks make it."""

    def __init__(
        self, subscriptions: Sequence[tuple[Definition, Program]], settings: SequencerSettings, start: int
    ) -> None:
        super().__init__(subscriptions, settings)
        # A view of totals delivers its first row before any event.
        self.deliveries = [Timed(start, delivery) for delivery in self._take().deliveries]
        self.rejects: list[Reject] = []

    def add(self, record: Record) -> None:
        self._note(self.feed([record]))

    def advance(self, until: int) -> None:
        while (due := min(self._dues(), default=None)) is not None and due <= until:
            draft = self._draft()
            draft.tick(due)
            self._note(self._apply(draft))

    def _dues(self) -> Iterator[int]:
        return (due for due in self._engine.members.values() if due is not None)

    def _note(self, steps: Iterable[Step]) -> None:
        for step in list(steps):  # the head moves after the last
            self.rejects += step.rejects
            self.deliveries += (Timed(self._tables.head.clock, each) for each in step.deliveries)
