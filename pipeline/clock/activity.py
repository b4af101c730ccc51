"""A busy source as its own heartbeat: from when its records came, how far the clock may go.

A source is in one of three states.

    quiet    Ticks follow the wall clock. After a minute of records without a gap, it is busy.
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
"""Twelve records, one for each five seconds of a minute, span this long."""
_REPLAY_LAG = MINUTE
"""Records that are all older than this when they are sent are a replay, and say nothing of the present."""


class SourceActivity(Struct, frozen=True):
    """It is stored in the log's head, so it outlasts a restart, a failover and a restore."""

    since: int = 0
    """When the present run of records without a gap began."""
    clock_limit: int = field(default=0, name="horizon")
    """What happened before this has been sent, so the clock may come this far."""
    heard: int = 0
    """When the last record was sent."""
    was_live: bool = False
    """Whether that record was read as it came."""
    lag: int | None = None
    """The least time from an event to its sending, in this run."""
    waits_until: int = 0
    """When the clock stops waiting, at the latest. 0 unless it waits."""
    caught_up_at: int = 0
    """Since when the backlog's records have been fresh. 0 if the last was not."""

    @property
    def is_waiting(self) -> bool:
        return self.waits_until > 0

    @property
    def is_busy(self) -> bool:
        return self.clock_limit - self.since >= _BUSY_AFTER and (self.lag or 0) <= _REPLAY_LAG

    def at(self, now: int, longest_wait: int) -> "SourceActivity":
        """The state once it is known that the source sent nothing more before `now`."""
        state = self
        # The first fresh record may still have the last moments of the backlog behind it.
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
        """For records that are no backlog, and were sent from `first` to `last` without a gap."""
        if first - self.heard > LONGEST_GAP:
            return SourceActivity(first, last, last, wall - last <= LONGEST_GAP, lag)
        if lag is None or (self.lag is not None and self.lag < lag):
            lag = self.lag
        last = max(last, self.heard)
        return SourceActivity(self.since, last, last, wall - last <= LONGEST_GAP, lag)

    def after_backlog(self, sent: int, time: int | None, wall: int) -> "SourceActivity":
        """For a record that comes while the clock waits. One without a `time` stays with the one before."""
        heard = replace(self, heard=max(self.heard, sent), was_live=wall - sent <= LONGEST_GAP)
        if time is None:
            return heard
        clock_limit = max(self.clock_limit, min(time, sent))
        caught_up_at = (self.caught_up_at or sent) if self.is_fresh(sent, max(time, self.clock_limit)) else 0
        step = clock_limit - self.clock_limit
        if step > LONGEST_GAP:
            return replace(heard, since=clock_limit, clock_limit=clock_limit, caught_up_at=caught_up_at)
        # A busy backlog is not cut off while it gains on the wall clock.
        return replace(
            heard, clock_limit=clock_limit, caught_up_at=caught_up_at, waits_until=self.waits_until + step
        )
