"""Work out how far the clock may advance from the connector's records and heartbeats.

A heartbeat proves only that the connector is running, not that it has caught up. After a restart, it sends
heartbeats with the present time in between the records of its backlog. So records move the clock's limit to
their own times, and a heartbeat moves it only in two cases:

- The heartbeat's time follows closely on the limit, so that no stall can lie between them.
- There have been heartbeats and no records for a whole timeout, so the backlog must be empty.

`sent` is always a record's Kafka timestamp, and `time` is the time that the record itself states.
"""

from typing import NamedTuple

from tailwatch.pipeline.basics.times import SECOND

PROMPT = 2 * SECOND
"""A connector that lags by no more than this has no backlog."""


class ConnectorProgress(NamedTuple):
    """How far the connector has got. It is not stored: a new sequencer starts from the log's clock."""

    timeout: int
    clock_limit: int
    """The connector has sent all that happened before this time, so the clock may advance to it."""
    behind: bool = True
    beat: int = 0
    """The time of the last heartbeat."""
    quiet_since: int = 0
    """The time since which heartbeats have come without a break, and no records."""

    def is_prompt(self, sent: int) -> bool:
        """Whether a record follows so closely on what came before that no stall can lie between."""
        return not self.behind and sent - self.clock_limit <= PROMPT

    def after_record(self, sent: int, time: int | None) -> "ConnectorProgress":
        """Take in a record. Kessel's deletes have no `time`, so one after a gap does not move the limit."""
        if time is None:
            gap = sent - self.clock_limit
            if self.clock_limit and gap > PROMPT:
                return self._replace(behind=self.behind or gap > self.timeout, quiet_since=sent)
            time = sent
        clock_limit = max(self.clock_limit, min(time, sent))
        return ConnectorProgress(self.timeout, clock_limit, sent - clock_limit > PROMPT, self.beat, sent)

    def after_heartbeat(self, sent: int, time: int) -> "ConnectorProgress":
        quiet_since = self.quiet_since if time - self.beat <= self.timeout else max(self.quiet_since, time)
        follows_on = time - self.clock_limit <= (PROMPT if self.behind else self.timeout)
        has_no_more = time - quiet_since >= self.timeout
        clock_limit = max(self.clock_limit, time) if follows_on or has_no_more else self.clock_limit
        return ConnectorProgress(
            self.timeout, clock_limit, sent - clock_limit > PROMPT, max(self.beat, time), quiet_since
        )
