"""Work out how far the clock may advance when there are no heartbeats, from when a source's records came.

A source that has been sending steadily and then stops has probably stalled. It is in one of three states:

    quiet    Ticks follow the wall clock. After a minute of records without a gap, the source is busy.
    busy     Ticks go no further than its last record, because any record may be the last before a stall.
             After a gap, the clock waits.
    waiting  Its records are a backlog, and the clock follows their own times. This ends shortly after a
             record that is as fresh as usual, or when the longest wait is over.

`sent` is always the time at which a record reached Kafka or `serve`.
"""

from msgspec import Struct, field
from msgspec.structs import replace

from tailwatch.pipeline.basics.times import MINUTE, SECOND
from tailwatch.pipeline.clock.heartbeats import PROMPT

LONGEST_GAP = 5 * SECOND + 500
"""Five seconds, with room for the jitter of a source that reports at exactly that interval."""
DEFAULT_WAIT = 15 * MINUTE
_BUSY_AFTER = 55 * SECOND
"""How long a source must send without a gap to be busy: a minute's records, five seconds apart."""
_LONGEST_LIVE_LAG = MINUTE
"""If every record is older than this when it is sent, the source is sending history and is not busy."""


class SourceActivity(Struct, frozen=True):
    """The state of one source. It is stored in the log's head, so it survives restarts and restores."""

    since: int = 0
    """When the present series of records without a gap began."""
    clock_limit: int = field(default=0, name="horizon")
    """The source has sent all that happened before this time, so the clock may advance to it."""
    heard: int = 0
    """When the last record was sent."""
    was_live: bool = False
    """Whether the sequencer read that record as soon as it was sent."""
    lag: int | None = None
    """The shortest delay between an event and its sending, in the present series."""
    waits_until: int = 0
    """The latest time at which the clock stops waiting, or 0 if it is not waiting."""
    caught_up_at: int = 0
    """The time since which the backlog's records have been fresh, or 0 if the last one was not."""

    @property
    def is_waiting(self) -> bool:
        return self.waits_until > 0

    @property
    def is_busy(self) -> bool:
        return self.clock_limit - self.since >= _BUSY_AFTER and (self.lag or 0) <= _LONGEST_LIVE_LAG

    def at(self, now: int, longest_wait: int) -> "SourceActivity":
        """Return the state at `now`, given that the source has sent nothing more before then."""
        state = self
        # The end of the backlog may still follow the first fresh record, so wait a moment longer.
        if state.caught_up_at and now - state.caught_up_at > PROMPT:
            state = replace(state, clock_limit=state.heard, waits_until=0, caught_up_at=0)
        if not state.is_waiting:
            if not state.is_busy or now - state.heard <= LONGEST_GAP:
                return state
            # If Tailwatch or Kafka was away since the last record, the source could not be heard until now.
            began = now - LONGEST_GAP if state.was_live else state.heard
            state = replace(state, waits_until=began + longest_wait)
        return state if now < state.waits_until else SourceActivity()

    def is_fresh(self, sent: int, time: int) -> bool:
        return sent - time <= (self.lag or 0) + PROMPT

    def after_records(self, first: int, last: int, lag: int | None, wall: int) -> "SourceActivity":
        """Take in live records that were sent from `first` to `last` without a gap."""
        if first - self.heard > LONGEST_GAP:
            return SourceActivity(first, last, last, wall - last <= LONGEST_GAP, lag)
        if lag is None or (self.lag is not None and self.lag < lag):
            lag = self.lag
        last = max(last, self.heard)
        return SourceActivity(self.since, last, last, wall - last <= LONGEST_GAP, lag)

    def after_backlog(self, sent: int, time: int | None, wall: int) -> "SourceActivity":
        """Take in a record while the clock waits. One without a `time` does not move the limit."""
        heard = replace(self, heard=max(self.heard, sent), was_live=wall - sent <= LONGEST_GAP)
        if time is None:
            return heard
        clock_limit = max(self.clock_limit, min(time, sent))
        caught_up_at = (self.caught_up_at or sent) if self.is_fresh(sent, max(time, self.clock_limit)) else 0
        step = clock_limit - self.clock_limit
        if step > LONGEST_GAP:
            return replace(heard, since=clock_limit, clock_limit=clock_limit, caught_up_at=caught_up_at)
        # While a dense backlog makes progress, the wait is extended by as much.
        return replace(
            heard, clock_limit=clock_limit, caught_up_at=caught_up_at, waits_until=self.waits_until + step
        )
