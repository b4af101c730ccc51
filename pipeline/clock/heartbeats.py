"""How far the connector has got, judged by its records and heartbeats in the order it sent them.

A heartbeat proves only that the connector runs. One that has restarted gives the present time to its
heartbeats, and to the records of its backlog, and sends them mixed.
"""

from typing import NamedTuple

from tailwatch.pipeline.basics.times import SECOND

PROMPT = 2 * SECOND
"""A connector that lags by no more than this has no backlog."""


class ConnectorProgress(NamedTuple):
    """`sent` is always a Kafka timestamp. A new sequencer begins from the log's clock, and stores nothing."""

    timeout: int
    clock_limit: int
    """What happened before this has been sent, so the clock may come this far."""
    behind: bool = True
    beat: int = 0
    """The time of the last heartbeat."""
    quiet_since: int = 0
    """Since when there have been heartbeats without a break, and no records."""

    def is_prompt(self, sent: int) -> bool:
        """Whether a record follows so closely on what came before that no stall can lie between."""
        return not self.behind and sent - self.clock_limit <= PROMPT

    def after_record(self, sent: int, time: int | None) -> "ConnectorProgress":
        """A real delete has no time of its own. In a backlog it stays with the event before it."""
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
