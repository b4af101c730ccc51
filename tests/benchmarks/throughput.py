"""Every contender on each work that it runs, one after another."""

from tests.benchmarks import report
from tests.benchmarks.contenders import CONTENDERS, HARD_SHARE

_HEADINGS = ["work", "contender", "records", "timed", "deliveries/event", "events/s", "events/CPU s"]


def run(bench, names, works):
    rows = []
    for work in ["decode", *works]:
        for name in names:
            for share in _shares(name, work, names):
                found = bench.measured(name, work, bench.dataset(share))
                rates = {"rate": found.rate, "cpu_rate": found.cpu_rate}
                rows.append({"work": work, "contender": name, **found._asdict(), **rates})
    report.table([*_HEADINGS, "CPU µs/event", "peak MiB", "start s"], list(map(_cells, rows)), text_columns=2)
    if not all(row["warm"] for row in rows):
        print("* Timed with its warm-up, since its alerts did not show closely enough where that ended.")
    return rows


def _shares(name, work, names):
    share = CONTENDERS[name].share(work)
    if name == "tailwatch" and work.startswith("hard") and "unindexed" in names:
        return [share, HARD_SHARE]  # so that the two can be compared on the same records
    return [share] if share else []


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
