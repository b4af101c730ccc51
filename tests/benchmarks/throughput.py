"""Every contender on each work that it runs, one after another, round after round."""

from tests.benchmarks import report, retention
from tests.benchmarks.checking import TooSlowError
from tests.benchmarks.contenders import CONTENDERS

_HEADINGS = ["work", "contender", "records", "timed", "deliveries/event", "events/s", "events/CPU s"]
_HEADINGS += ["CPU µs/event", "range", "peak MiB", "start s", "entries and ids expired"]


def run(bench, names, works):
    cells = [(name, work) for work in ["decode", *works] for name in names if CONTENDERS[name].share(work)]
    for runs in bench.rounds:
        rows = []
        for name, work in cells:
            with bench.surviving():
                rows += _measure(bench, name, work, runs)
        cells = [(row["contender"], row["work"]) for row in rows]
    report.table(_HEADINGS, list(map(_cells, rows)), text_columns=2)
    if not all(row["warm"] for row in rows):
        print("* Timed with its warm-up, since its alerts did not show closely enough where that ended.")
    return rows


def _measure(bench, name, work, runs):
    try:
        return [{"work": work, "contender": name} | bench.measured(name, work, runs=runs).as_figures()]
    except TooSlowError:
        if name != "flink":
            raise
        print(f"Flink did not finish planning {work} within its time limit.")
        return []


def _cells(row):
    return [
        row["work"],
        row["contender"],
        f"{row['records']:,}",
        f"{row['timed']:,}" + "*" * (not row["warm"]),
        f"{row['deliveries'] / row['records']:.4f}",
        f"{row['rate']:,.0f}",
        f"{row['cpu_rate']:,.0f}",
        f"{1e6 / row['cpu_rate']:,.1f}",
        report.range_of([1e6 / rate for rate in row["cpu_rates"]]),
        report.mebibytes(row["peak_bytes"]),
        f"{row['start_seconds']:.0f}",
        retention.describe(row["expired"]),
    ]
