"""A row for each event."""

from tailwatch.pipeline.log.entries import Event
from tailwatch.pipeline.operators.base import EventOperator
from tailwatch.pipeline.output.deliveries import made_from


class Filter(EventOperator):
    def on_event(self, event: Event) -> None:
        self.emit("row", self.program.project(event), None, made_from(event))
