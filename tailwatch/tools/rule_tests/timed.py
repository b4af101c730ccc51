"""A backtest that tells when each delivery is made."""

from collections.abc import Iterable
from typing import NamedTuple

from tailwatch.agents.embedded.backtest import Backtest, Step
from tailwatch.pipeline.decoding.records import Record
from tailwatch.pipeline.log.alerts import Alert
from tailwatch.pipeline.output.deliveries import Delivery
from tailwatch.pipeline.sequencing.sequencer import Reject


class Timed(NamedTuple):
    """A delivery, with the time of the log's clock when it was made."""

    at: int
    delivery: Delivery
    alert: Alert | None = None


class TimedBacktest:
    """A backtest that ticks whenever a timer is due, as a worker would, and times each delivery."""

    def __init__(self, backtest: Backtest, start: int) -> None:
        self._backtest, self._start = backtest, start
        self.deliveries = [Timed(start, delivery) for delivery in backtest.take().deliveries]
        self.rejects: list[Reject] = []

    def add(self, record: Record) -> None:
        self._note(self._backtest.feed([record]))

    def advance(self, until: int) -> None:
        while (due := self._backtest.next_due) is not None and due <= until:
            # What waits for the log's clock to start must see it start with the test, and not in 1970.
            self._note(self._backtest.tick(max(due, min(self._start, until))))

    def _note(self, steps: Iterable[Step]) -> None:
        for step in list(steps):  # run all the steps first, so that the clock has moved
            self.rejects += step.rejects
            self.deliveries += (Timed(self._backtest.clock, each) for each in step.deliveries)
