"""`tailwatch query` on views that keep an entry for every resource, and on next to nothing."""

import time
from contextlib import closing
from statistics import median

from tests.benchmarks import report
from tests.benchmarks.checking import check_rows
from tests.benchmarks.inventory import VIEWS, bare_record, write_inventory
from tests.benchmarks.process import Process
from tests.support.processes import TAILWATCH, json_lines

_STARTS = 11
_POLL_SECONDS = 0.005


def run(folder, sizes):
    path, rows = folder / "inventory.jsonl", []
    for size in sizes:
        report.progress(f"generating {size:,} resources")
        write_inventory(path, size)
        for view in VIEWS:
            report.progress(f"running the {view.name}")
            deliveries, seconds, peak = _query(folder, path, *view.options, "--state-limit", size)
            check_rows(f"the {view.name}", view.expected(size), view.answer(deliveries))
            each = f"{seconds / size * 1e6:.0f}"
            rows.append([view.name, f"{size:,}", f"{seconds:.1f}", each, report.mebibytes(peak)])
    report.table(
        ["query", "resources", "seconds", "µs/resource", "peak MiB"],
        sorted(rows, key=lambda row: row[0]),
        text_columns=1,
    )
    _time_start_up(folder)
    print("Every answer is right.")


def _time_start_up(folder):
    path, times = folder / "one.jsonl", []
    path.write_bytes(bare_record(0, "created"))
    for _ in range(_STARTS):
        deliveries, seconds, peak = _query(folder, path, "--query", "from events | project eventId")
        check_rows("the one-line file", [{"eventId": "created-0"}], [each["row"] for each in deliveries])
        times.append(seconds)
    print(f"Start-up on one line: {median(times):.2f} s (median of {_STARTS}), {report.mebibytes(peak)} MiB")


def _query(folder, *arguments):
    """The deliveries, the seconds from launch to exit, and the peak memory."""
    with closing(Process([TAILWATCH, "query", *arguments], folder)) as process:
        while not process.has_exited():
            process.sample()
            time.sleep(_POLL_SECONDS)
        seconds = time.monotonic() - process.launched.wall
        process.finish()
    return json_lines(process.output.read_bytes()), seconds, process.peak_bytes
