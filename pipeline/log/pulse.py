"""A busy source as its own heartbeat: from when its records came, how far the clock may go.

A source is in one of three states.

    quiet    Ticks follow the wall clock. After a minute of records without a gap, it is busy.
    busy     Ticks go no further than its last record, because any record may be the last before a stall.
             After a gap, the clock waits.
    waiting  Its records are a backlog, and the clock follows their own times. This ends shortly after a
             record that is as fresh as usual, or when the longest wait is over.

`sent` is always the time at which a record reached Kafka or `serve`.
"""

from msgspec import Struct
from msgspec.structs import replace

from tailwatch.pipeline.basics.times import MINUTE, SECOND
from tailwatch.pipeline.log.pace import PROMPT

LONGEST_GAP = 5 * SECOND + 500
"""Five seconds, with room for the jitter of a source that reports at exactly that interval."""
DEFAULT_WAIT = 15 * MINUTE
_BUSY_AFTER = 55 * SECOND
"""Twelve records, one for each five seconds of a minute, span this long."""
_REPLAY_LAG = MINUTE
"""Records that are all older than this when they are sent are a replay, and say nothing of the present."""


class Pulse(Struct, frozen=True):
    """It is stored in the log's head, so it outlasts a restart, a failover and a restore."""

    since: int = 0
    """When the present run of records without a gap began."""
    horizon: int = 0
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
        return self.horizon - self.since >= _BUSY_AFTER and (self.lag or 0) <= _REPLAY_LAG

    def at(self, now: int, longest_wait: int) -> "Pulse":
        """The state once it is known that the source sent nothing more before `now`."""
        pulse = self
        # The first fresh record may still have the last moments of the backlog behind it.
        if pulse.caught_up_at and now - pulse.caught_up_at > PROMPT:
            pulse = replace(pulse, horizon=pulse.heard, waits_until=0, caught_up_at=0)
        if not pulse.is_waiting:
            if not pulse.is_busy or now - pulse.heard <= LONGEST_GAP:
                return pulse
            # If Tailwatch or Kafka was away since the last record, the source could not be heard until now.
            began = now - LONGEST_GAP if pulse.was_live else pulse.heard
            pulse = replace(pulse, waits_until=began + longest_wait)
        return pulse if now < pulse.waits_until else Pulse()

    def is_fresh(self, sent: int, time: int) -> bool:
        return sent - time <= (self.lag or 0) + PROMPT

    def after_records(self, first: int, last: int, lag: int | None, wall: int) -> "Pulse":
        """For records that are no backlog, and were sent from `first` to `last` without a gap."""
        if first - self.heard > LONGEST_GAP:
            return Pulse(first, last, last, wall - last <= LONGEST_GAP, lag)
        if lag is None or (self.lag is not None and self.lag < lag):
            lag = self.lag
        last = max(last, self.heard)
        return Pulse(self.since, last, last, wall - last <= LONGEST_GAP, lag)

    def after_backlog(self, sent: int, time: int | None, wall: int) -> "Pulse":
        """For a record that comes while the clock waits. One without a `time` stays with the one before."""
        heard = replace(self, heard=max(self.heard, sent), was_live=wall - sent <= LONGEST_GAP)
        if time is None:
            return heard
        horizon = max(self.horizon, min(time, sent))
        caught_up_at = (self.caught_up_at or sent) if self.is_fresh(sent, max(time, self.horizon)) else 0
        step = horizon - self.horizon
        if step > LONGEST_GAP:
            return replace(heard, since=horizon, horizon=horizon, caught_up_at=caught_up_at)
        # A busy backlog is not cut off while it gains on the wall clock.
        return replace(heard, horizon=horizon, caught_up_at=caught_up_at, waits_until=self.waits_until + step)
