"""A row for each event."""

from pipeline.deliveries import shown_by
from pipeline.entries import Event
from pipeline.operators.base import EventOperator


class Filter(EventOperator):
    @property
    def horizon(self) -> int:
        return 0

    def on_event(self, event: Event) -> None:
        if not self.rebuilding:
            self.emit("row", self.program.project(event), None, shown_by(event.resource, event.previous))
