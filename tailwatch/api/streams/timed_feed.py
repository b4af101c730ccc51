"""An ad-hoc subscription whose deliveries say when they were due, by the log's clock."""

from collections.abc import Sequence

from msgspec.structs import astuple

from tailwatch.models.queries import TimedDelivery
from tailwatch.pipeline.access.grants import Grants
from tailwatch.pipeline.ad_hoc.cursors import FeedMark
from tailwatch.pipeline.ad_hoc.feed import Feed
from tailwatch.pipeline.basics.state import State
from tailwatch.pipeline.basics.times import format_time
from tailwatch.pipeline.engine.engine import Engine
from tailwatch.pipeline.language.programs.program import Program
from tailwatch.pipeline.log.entries import Entry, Tick
from tailwatch.pipeline.log.reading import Log
from tailwatch.pipeline.operators.timers import FIRST_TICK
from tailwatch.pipeline.subscriptions.allowance import Stopwatch


class _TimingEngine(Engine):
    def apply(self, entries: Sequence[Entry]) -> None:
        """Passes each deadline with a tick of its own, so that its deliveries get the deadline as their time.

        The time of the entry that passed the deadline could reveal a hidden event.
        """
        for entry in entries:
            position = self.position
            while self._alarms and FIRST_TICK < (due := self._alarms[0][0]) < entry.stamp:
                self._apply_one(Tick(entry.global_seq, due))
                self.position = position
                if self._buffer.must_pause():
                    return
            self._apply_one(entry)
            if self.position < entry.global_seq or self._buffer.must_pause():
                return

    def _apply_one(self, entry: Entry) -> None:
        pending = self._buffer.pending
        before = len(pending)
        super().apply((entry,))
        for at in range(before, len(pending)):
            channel, delivery = pending[at]
            timed = TimedDelivery(*astuple(delivery))
            timed.time = format_time(entry.stamp)
            pending[at] = channel, timed


class TimedFeed(Feed):
    """A feed that gives each delivery a `time`, except those of a view's snapshot."""

    def __init__(
        self,
        log: Log,
        state: State,
        prefix: bytes,
        program: Program,
        grants: Grants,
        mark: FeedMark,
        stopwatch: Stopwatch = float,
    ) -> None:
        super().__init__(log, state, prefix, program, grants, mark, stopwatch)
        self._engine = _TimingEngine(self._buffer, self._engine.position, log.insights)
