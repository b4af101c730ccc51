"""What a subscription needs to know of a snapshot, beside its resources."""

from collections.abc import Iterable, Iterator

from tailwatch.pipeline.log.entries import Resource
from tailwatch.pipeline.log.reading import Log
from tailwatch.pipeline.subscriptions.warm_up import History, clock_at


def clock_before(log: Log, history: History, clock: int, horizon: int | None) -> int:
    """The clock at which to load a snapshot that is followed by this history, which ends at `clock`.

    It is 0 if the log's clock had not started by then, so that nothing waits from before the log.
    """
    if history.reach is not None:
        return history.reach
    if not horizon:
        return clock
    return clock - horizon if clock_at(log, history.position) else 0


def with_times(log: Log, position: int, resources: Iterable[Resource]) -> Iterator[Resource]:
    """Give `age` a time for each resource of format 1 that has none: when it entered the log.

    If retention has removed its events, that is taken to be when the log began.
    """
    for resource in resources:
        if resource.last_time is None:
            events = log.events_of(resource.key(), position, 1)
            yield resource.dated(events[0].stamp if events else log.head.log)
        else:
            yield resource
