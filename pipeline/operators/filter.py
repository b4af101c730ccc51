"""The operator of a query that only filters and projects events."""

from tailwatch.pipeline.log.entries import Event
from tailwatch.pipeline.operators.base import EventOperator
from tailwatch.pipeline.output.deliveries import made_from


class Filter(EventOperator):
    """Delivers one row for each event, and keeps no state."""

    def on_event(self, event: Event) -> None:
        self.emit("row", self.program.project(event), None, made_from(event))
