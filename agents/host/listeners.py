"""Wake only the streams that a new batch concerns, so that idle streams cost nothing."""

from collections.abc import Iterator
from contextlib import contextmanager

from tailwatch.pipeline.access.grants import Grants
from tailwatch.pipeline.log.entries import Batch, Event
from tailwatch.runtime.signals import Signal

_EVERY_BATCH, _OTHER_ENTRIES = 0, 1


class Listeners:
    """The waiting streams, by workspace. A wake-up is only a hint: each also polls once a second."""

    def __init__(self) -> None:
        self._signals: dict[str | int | None, set[Signal]] = {}

    @contextmanager
    def listening(self, grants: Grants, other_entries: bool) -> Iterator[Signal]:
        """Yield a signal for the events within the grants, and if asked, for ticks and revisions."""
        signal = Signal()
        topics: list[str | int] = [_EVERY_BATCH] if grants.everything else [*grants.workspaces]
        topics += [_OTHER_ENTRIES] * other_entries
        for topic in topics:
            self._signals.setdefault(topic, set()).add(signal)
        try:
            yield signal
        finally:
            for topic in topics:
                self._signals[topic].discard(signal)
                if not self._signals[topic]:
                    del self._signals[topic]

    def wake(self, batch: Batch) -> None:
        if not self._signals:
            return
        topics: set[str | int | None] = {_EVERY_BATCH}
        for entry in batch.entries:
            if type(entry) is Event:
                topics.add(entry.resource.workspace_id)
                if entry.previous:
                    topics.add(entry.previous.workspace_id)
            else:
                topics.add(_OTHER_ENTRIES)
        for topic in topics:
            for signal in self._signals.get(topic, ()):
                signal.fire()

    def wake_all(self) -> None:
        for signals in self._signals.values():
            for signal in signals:
                signal.fire()
