"""The embedded host's peak memory under each budget, with more state than any of them."""

import shutil
import sys
import time
from contextlib import closing
from random import Random

from msgspec.json import encode

from tailwatch.pipeline.basics.times import DAY, format_time
from tests.benchmarks import report
from tests.benchmarks.checking import check_rows
from tests.benchmarks.process import Process
from tests.support.processes import json_lines

_START = 20_000 * DAY
_NOTE_BYTES = 3000
_DUE = 100
_CONFIG = """
memory = "{budget}"
[sinks.alerts]
type = "file"
path = "alerts.jsonl"
[subscriptions.waiting]
query = "from resources | for 1d | project resource.id as host, resource.data.note as note"
start = "earliest"
sinks = ["alerts"]
"""


def run(folder, budgets, hosts):
    events, rows = folder / "hosts.jsonl", []
    report.progress(f"generating {hosts:,} hosts")
    with events.open("wb") as file:
        file.writelines(_record(number, _START + number) for number in range(hosts))
        file.write(_record(hosts, _START + DAY + _DUE - 1))  # the first few come due
    for budget in budgets:
        report.progress(f"running within {budget}")
        peak, stored = _trial(folder / "trial", budget, events)
        rows.append([budget, f"{hosts:,}", report.mebibytes(stored), report.mebibytes(peak)])
    report.table(["memory", "hosts", "MiB on disk", "peak MiB"], rows, text_columns=1)
    print("Every answer is right.")


def _trial(folder, budget, events):
    folder.mkdir()
    config = folder / "tailwatch.toml"
    config.write_text(_CONFIG.format(budget=budget))
    command = [sys.executable, "-m", "tests.benchmarks.programs.embedded", config, events]
    with closing(Process(command, folder)) as process:
        while not process.has_exited():
            process.sample()
            time.sleep(0.02)
        process.finish()
    found = [each["row"] for each in json_lines((folder / "alerts.jsonl").read_bytes())]
    check_rows("the view", [{"host": f"host-{n}", "note": _note(n)} for n in range(_DUE)], found)
    stored = sum(path.stat().st_size for path in folder.glob("var/*/*"))
    shutil.rmtree(folder)
    return process.peak_bytes, stored


def _note(number):
    return Random(number).randbytes(_NOTE_BYTES // 2).hex()


def _record(number, when):
    metadata = {"id": f"host-{number}", "resource_type": "host", "workspace_id": "prod"}
    envelope = {
        "id": f"event-{number}",
        "type": "redhat.inventory.resources.host.created",
        "time": format_time(when),
        "data": {"metadata": metadata, "resource_data": {"note": _note(number)}},
    }
    return encode(envelope) + b"\n"
