"""Time one contender on a backlog by its alerts, and check them."""

import time
from typing import NamedTuple

from tests.benchmarks.alerts import as_comparable, comparable
from tests.benchmarks.checking import check_rows

WARM_UP_SHARE = 0.5
_LEAD_SHARE, _LATEST_START_SHARE = 0.05, 0.7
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
    skipped, is_warm = 0, False
    for now in await_alerts(process, alerts, len(answer.rows)):  # noqa: B007
        done = positions[min(len(alerts.values), len(answer.rows))]
        if not is_warm and done >= WARM_UP_SHARE * records:
            is_warm = True
            read = running.records_read() if running.records_read else done
            # Work done ahead of the alerts must not go uncounted. If there is much, the whole run is timed.
            if read - done <= _LEAD_SHARE * records and done <= _LATEST_START_SHARE * records:
                began, skipped = process.sample(), max(read, done)
            if profiler:
                profiler.attach(process.pid)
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
