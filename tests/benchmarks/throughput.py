"""Every contender on each work that it runs, one after another."""

from tests.benchmarks import report
from tests.benchmarks.checking import TooSlowError
from tests.benchmarks.contenders import CONTENDERS

_HEADINGS = ["work", "contender", "records", "timed", "deliveries/event", "events/s", "events/CPU s"]


def run(bench, names, works):
    rows = []
    for work in ["decode", *works]:
        for name in names:
            if CONTENDERS[name].share(work):
                with bench.surviving():
                    rows += _measure(bench, name, work)
    report.table([*_HEADINGS, "CPU µs/event", "peak MiB", "start s"], list(map(_cells, rows)), text_columns=2)
    if not all(row["warm"] for row in rows):
        print("* Timed with its warm-up, since its alerts did not show closely enough where that ended.")
    return rows


def _measure(bench, name, work):
    try:
        return [{"work": work, "contender": name} | bench.measured(name, work).as_figures()]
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
        report.mebibytes(row["peak_bytes"]),
        f"{row['start_seconds']:.0f}",
    ]
