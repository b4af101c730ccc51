"""A new worker with an empty disk joins one that holds a large inventory, under the traffic of pulse.py.

Before it is ready it has loaded the resources, the whole log, and a shard with a state entry for every host.
"""

import shutil
import time
from contextlib import ExitStack, closing
from statistics import median
from unittest.mock import patch

from tailwatch.client import Client
from tests.benchmarks import report
from tests.benchmarks.checking import check_rows
from tests.benchmarks.installation import Installation, disk_bytes
from tests.benchmarks.pulse import SHARDS, SUBSCRIPTIONS, WORKSPACES, Pulse
from tests.support import processes
from tests.support.site import GRANTS

_PATIENCE_SECONDS = 1200
_SAMPLED = range(7, WORKSPACES, 200)
"""The workspaces of the principal whose queries check the new worker."""
_GRANTS = "grants = [{}]".format(", ".join(f'{{ workspace = "ws-{number}" }}' for number in _SAMPLED))
_COLUMNS = "project resource.id as host, resource.data.score as score"
_HEADINGS = ["resources", "ready s", "range", "CPU s", "MiB in memory", "MiB on disk"]


def run(cluster, folder, resources, rounds):
    (folder := folder / "joining").mkdir()
    prefix, grants = cluster.unique_name("joining"), GRANTS | {"sampler": _GRANTS}
    with ExitStack() as stack:
        stack.enter_context(patch.object(processes, "PATIENCE_SECONDS", _PATIENCE_SECONDS))
        stack.callback(cluster.delete_under, prefix)
        installation = stack.enter_context(closing(Installation(folder, cluster.address, prefix, grants)))
        installation.configure(SUBSCRIPTIONS, top=f"shards = {SHARDS}")
        pulse = stack.enter_context(closing(Pulse(cluster, installation, resources)))
        report.progress(f"loading {resources:,} resources")
        cluster.create(installation.source)
        first = installation.start("first")
        pulse.send_inventory()
        pulse.start()
        runs = []
        for _ in range(rounds):
            _await_deliveries(first, pulse)
            runs.append(_join(installation, pulse))
    seconds, cpu_seconds, memory, disk = zip(*runs, strict=True)
    times = f"{median(seconds):.1f}", report.range_of(seconds), f"{median(cpu_seconds):.1f}"
    sizes = report.mebibytes(max(memory)), report.mebibytes(max(disk))
    report.table(_HEADINGS, [[f"{resources:,}", *times, *sizes]], text_columns=0)
    return {"resources": resources, "seconds": seconds, "cpu_seconds": cpu_seconds}


def _join(installation, pulse):
    report.progress("a new worker joins")
    began = time.monotonic()
    worker = installation.start("new").until_ready()
    seconds, cpu_seconds = time.monotonic() - began, worker.cpu_seconds()
    report.progress(f"  ready in {seconds:.1f} s, with {cpu_seconds:.1f} s of CPU time")
    found = seconds, cpu_seconds, worker.resident_bytes(), disk_bytes([worker.data_dir])
    _check_queries(worker, pulse)
    worker.until(lambda: worker.url in worker.status()["owners"].values())
    _await_deliveries(worker, pulse)
    worker.stop()
    shutil.rmtree(worker.data_dir)
    return found


def _check_queries(worker, pulse):
    """Its own replica answers these, from the resources and from the log."""
    client = Client(worker.url, "sampler-token")
    for source in ("resources", "events"):
        rows = list(client.query(f"from {source} | {_COLUMNS}", page_size=1000))
        scores = {host: score for each in _SAMPLED for host, score in pulse.unchanged_hosts(each).items()}
        expected = [{"host": host, "score": score} for host, score in scores.items()]
        check_rows(f"the new worker's {source}", expected, [row for row in rows if row["host"] in scores])


def _await_deliveries(worker, pulse):
    """Every shard must deliver a new pulse, and the ranking must refill from its stored rows."""
    pulse.delete_the_leader()
    since = time.monotonic()
    worker.until(lambda: pulse.resumed(since) and pulse.ranking_is_right())
