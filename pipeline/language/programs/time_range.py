"""Work out from a query's conditions how far back in time it asks."""

from collections.abc import Iterable

from tailwatch.pipeline.basics.times import EARLIEST, LATEST
from tailwatch.pipeline.basics.values import Timestamp
from tailwatch.pipeline.language.programs.program import Windowing
from tailwatch.pipeline.language.programs.terms import Alternatives, Test


def asked_since(conditions: Iterable[Alternatives], windowing: Windowing | None) -> int | None:
    """Return the earliest time of an event that can pass all the conditions.

    The result is None if they do not mention time, and EARLIEST if they give only an end.
    """
    offsets = {"event.time": 0}
    if windowing:
        lag = windowing.longest_lag
        offsets |= {"window.start": lag, "window.end": lag + windowing.size + windowing.slack}

    def is_of_time(test: Test) -> bool:
        return test.text in offsets and test.family is Timestamp

    def start_of(test: Test) -> int:
        lows = (EARLIEST if span.low is None else span.low - offsets[test.text] for span in test.spans)
        return min(lows, default=LATEST)

    starts = [
        min(max(map(start_of, filter(is_of_time, tests)), default=EARLIEST) for tests in alternatives)
        for alternatives in conditions
        if any(is_of_time(test) for tests in alternatives for test in tests)
    ]
    return max(starts, default=None)
