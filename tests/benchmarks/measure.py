"""Time one contender on one workload by its alerts, and check them."""

import time
from collections import defaultdict
from typing import NamedTuple

from tests.benchmarks.checking import check_rows
from tests.benchmarks.facts import changes
from tests.benchmarks.workloads import FILTER, passes_filter

WARM_UP_SHARE = 0.1
_SILENCE_SECONDS = 120
_STRAGGLER_POLLS = 10


class Measurement(NamedTuple):
    events: int
    """In the timed interval. None of them, if a run is so short that all its alerts come at once."""
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    alerts: int


def measure(contender, trial):
    facts = trial.dataset.facts
    history = list(changes(facts, contender.drops_redeliveries))
    expected = {each.name: each.rows(history) for each in trial.workload.subscriptions}
    # With n of the filter's alerts out, this many records have been dealt with.
    done_by_alerts = [0, *(change.fact.position + 1 for change in history if passes_filter(change))]
    found = defaultdict(list)
    with contender.start(trial) as (process, alerts):
        began, skipped = process.launched if contender.timed_from_launch else None, 0
        for now in _collect(process, alerts, expected, found):
            done = done_by_alerts[min(len(found[FILTER.name]), len(done_by_alerts) - 1)]
            if began is None and done >= WARM_UP_SHARE * len(facts):
                began, skipped = now, done
        if not contender.ends_by_itself:
            process.terminate()
        process.finish()
        for _ in range(_STRAGGLER_POLLS):
            _sort_into(found, alerts.take())
    for name in expected.keys() | found.keys():
        check_rows(f"{contender.name}, subscription {name}", expected.get(name, []), found[name])
    total = sum(map(len, found.values()))
    return Measurement(
        len(facts) - skipped, now.wall - began.wall, now.cpu - began.cpu, process.peak_bytes, total
    )


def _collect(process, alerts, expected, found):
    """Yields the clocks after each poll, until there are enough alerts or no more will come."""
    heard_at = time.monotonic()
    while any(len(found[name]) < len(rows) for name, rows in expected.items()):
        had_exited = process.has_exited()
        taken = alerts.take()
        now = process.sample()
        _sort_into(found, taken)
        yield now
        if taken:
            heard_at = now.wall
        elif had_exited:
            return
        elif now.wall - heard_at > _SILENCE_SECONDS:
            counts = (f"{len(found[name]):,} of {len(rows):,} {name}" for name, rows in expected.items())
            raise process.failure(f"fell silent after these alerts: {', '.join(counts)}")


def _sort_into(found, alerts):
    for name, row in alerts:
        found[name].append(row)
