"""Time one contender on a backlog by its alerts, and check them."""

import time
from typing import NamedTuple

from tests.benchmarks.alerts import as_comparable, comparable
from tests.benchmarks.checking import check_rows
from tests.benchmarks.retention import check_expiry

WARM_UP_SHARE = 0.5
LATEST_START_SHARE = 0.7
LOOK_SECONDS = 0.25
"""How often a worker is asked how far it has read. That is done only during the warm-up."""
_SILENCE_SECONDS = 180
_STRAGGLER_POLLS = 15


class Measurement(NamedTuple):
    records: int
    timed: int
    """The records in the timed interval."""
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    deliveries: int
    start_seconds: float
    """From its launch to its first alert."""
    warm: bool
    """Whether the warm-up was left out."""
    expired: tuple[float, ...] = ()
    """The log entries, and the event ids, that expired for each entry of the second half."""
    cpu_rates: tuple[float, ...] = ()
    """Of all the runs that this is the median of, from the slowest."""

    @property
    def rate(self):
        return self.timed / self.seconds

    @property
    def cpu_rate(self):
        return self.timed / max(self.cpu_seconds, 0.01)

    def as_figures(self):
        return self._asdict() | {"rate": self.rate, "cpu_rate": self.cpu_rate}


def median_of(runs):
    ranked = sorted(runs, key=lambda run: run.cpu_rate)
    return ranked[(len(ranked) - 1) // 2]._replace(cpu_rates=tuple(run.cpu_rate for run in ranked))


class Answer(NamedTuple):
    positions: list[int]
    """With n alerts out, the records up to the nth of these have been dealt with."""
    rows: list[str]


def answer_to(subscriptions, history):
    due = [(each.name, one) for each in subscriptions for one in each.rule.answer(history, each.workspaces)]
    rows = [comparable(name, one.kind, one.row) for name, one in due]
    return Answer([0, *sorted(one.position for _, one in due)], rows)


def measure(what, running, alerts, answer, records, profiler=None):
    process, positions = running.process, answer.positions
    began = now = process.sample()
    skipped, is_warm, at_half, read, looked_at = 0, False, None, 0, now.wall
    for now in await_alerts(process, alerts, len(answer.rows)):
        if is_warm:
            continue
        done = positions[min(len(alerts.values), len(answer.rows))]
        if running.records_read and now.wall >= looked_at + LOOK_SECONDS:
            read, looked_at = running.records_read(), now.wall
        if max(read, done) >= WARM_UP_SHARE * records:
            is_warm, at_half = True, running.progress and running.progress()
            # A record that has been read is not timed, even if its alerts are still to come.
            read = max(running.records_read(), done) if running.records_read else done
            if read <= LATEST_START_SHARE * records:  # or else the whole run is timed
                began, skipped = process.sample(), read
            if profiler:
                profiler.attach(process.pid)
    at_end = at_half and running.progress()
    if profiler:
        profiler.detach()
    check_alerts(what, alerts, answer)
    return Measurement(
        records,
        positions[-1] - skipped,
        now.wall - began.wall,
        now.cpu - began.cpu,
        process.peak_bytes,
        len(answer.rows),
        (alerts.arrivals or [time.monotonic()])[0] - process.launched.wall,
        skipped > 0,
        check_expiry(what, at_half, at_end) if at_half else (),
    )


def await_alerts(process, alerts, count):
    """Yields the process's clocks after each poll."""
    heard_at = time.monotonic()
    while len(alerts.values) < count:
        came, now = alerts.poll(), process.sample()
        heard_at = now.wall if came else heard_at
        if process.has_exited() or now.wall - heard_at > _SILENCE_SECONDS:
            raise process.failure(f"gave only {len(alerts.values):,} of {count:,} alerts")
        yield now


def check_alerts(what, alerts, answer):
    for _ in range(_STRAGGLER_POLLS):
        alerts.poll()
    check_rows(what, answer.rows, map(as_comparable, alerts.deliveries()))
