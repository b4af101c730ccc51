"""The worker's filter on ten times the events, and on ten times the resources."""

from tests.benchmarks import report
from tests.benchmarks.records import Records

_HEADINGS = ["ten times the", "records", "resources", "µs/event", "CPU µs/event", "range", "peak MiB"]


def run(bench):
    few = Records(2 * bench.records.count, bench.records.resources // 10)
    pairs = {
        "events": (bench.dataset(0.1, few), bench.dataset(1, few)),
        "resources": (bench.dataset(0.5, few), bench.dataset()),
    }
    for runs in bench.rounds:
        rows = [
            {"grows": grows, "resources": dataset.records.resources}
            | bench.measured("tailwatch", "filter", dataset, runs).as_figures()
            for grows, pair in pairs.items()
            for dataset in pair
        ]
    report.table(_HEADINGS, list(map(_cells, rows)), text_columns=1)
    return rows


def _cells(row):
    return [
        row["grows"],
        f"{row['records']:,}" + "*" * (not row["warm"]),
        f"{row['resources']:,}",
        f"{1e6 / row['rate']:,.1f}",
        f"{1e6 / row['cpu_rate']:,.1f}",
        report.range_of([1e6 / rate for rate in row["cpu_rates"]]),
        report.mebibytes(row["peak_bytes"]),
    ]
