"""Seed `tailwatch serve` from a real PostgreSQL with Kessel's tables, and then reconcile it.

Between the two, one resource in a hundred is changed and one is deleted, as if the connector had lost
those events. A view of the failed hosts runs throughout, and its rows are checked after each step.
"""

import argparse
import json
import re
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory

from tailwatch.client import Client
from tests.benchmarks import report
from tests.benchmarks.checking import check_rows
from tests.benchmarks.process import Process
from tests.seeding.kessel import kessel_database
from tests.support.processes import TAILWATCH
from tests.support.site import GRANTS, policy_text

_SECONDS_A_MILLION, _BUDGET_BYTES = 300, 2**30
_CONFIG = """
policy = "policy.toml"
[http]
listen = "127.0.0.1:0"
[subscriptions.failed]
principal = "ops"
query = 'from resources | where resource.data.state = "failed" | project resource.data.number as number'
"""
_FILL = """
CREATE VIEW hosts AS SELECT n, md5('host-' || n)::uuid r, md5('of host-' || n)::uuid rr,
  now() - interval '1 day' AS at FROM generate_series(1, {size}) n;
INSERT INTO resource SELECT r, 'host', 0, '', at, at FROM hosts;
INSERT INTO reporter_resources SELECT rr, 'host-' || n, 'hbi', 'host', md5('hbi')::uuid, r,
  'https://hbi.test/hosts/' || r, 'https://console.test/hosts/' || r, 0, 0, false, at, at FROM hosts;
INSERT INTO reporter_representations SELECT jsonb_build_object(
  'number', n, 'state', CASE WHEN n % 1000 = 0 THEN 'failed' ELSE 'ok' END, 'ansible_host', 'host-' || n,
  'insights_id', md5(r::text)::uuid, 'subscription_manager_id', md5(rr::text)::uuid),
  rr, 0, 0, '2.7.16', 0, '', false, at FROM hosts;
INSERT INTO common_representations
  SELECT jsonb_build_object('workspace_id', md5((n % 1000)::text)::uuid), r, 0, 'hbi', '', '', at FROM hosts;
VACUUM ANALYZE;
"""
_LOSE = """
SELECT count(remove('host-' || n)) FROM generate_series(100, {size}, 100) n;
SELECT count(report('host-' || n, NULL, jsonb_build_object('number', n, 'state', 'failed')))
  FROM generate_series(1, {size}, 100) n;
"""


def run(folder, size):
    """Return each step's name, seconds, CPU seconds of the command and the server, and their peak bytes."""
    with ExitStack() as stack:
        kessel = stack.enter_context(kessel_database())
        report.progress(f"filling the database with {size:,} hosts")
        kessel.sql(_FILL.format(size=size))
        (folder / "policy.toml").write_text(policy_text(GRANTS))
        (folder / "tailwatch.toml").write_text(_CONFIG)
        command = [TAILWATCH, "serve", "--config", folder / "tailwatch.toml"]
        server = stack.enter_context(closing(Process(command, folder)))
        url = server.until(lambda: re.search(r'listening on ([^\s"]+)', server.log))[1]
        client = Client(url, "ops-token")
        client.get_subscription("failed")

        def step(name, flags, counts, failed):
            report.progress(name)
            (folder / name).mkdir()
            seed = [TAILWATCH, "seed", "--from-kessel", kessel.dsn, "--url", url, "--token", "ops-token"]
            before = server.sample()
            with closing(Process([*seed, *flags], folder / name)) as process:
                while not process.has_exited():
                    process.sample()
                    time.sleep(0.1)
                cpu = process.sample().cpu
                process.finish()
            check_rows("the view", [{"number": each} for each in failed], _view(client))
            after, result = server.sample(), json.loads(process.output.read_text())
            check_rows("the counts", [counts], [{key: count for key, count in result.items() if count}])
            spent = after.wall - before.wall, cpu, after.cpu - before.cpu
            return name, *spent, process.peak_bytes, server.peak_bytes

        seeded = step("seed", [], {"seeded": size}, range(1000, size + 1, 1000))
        kessel.sql(_LOSE.format(size=size))
        changed, gone = range(1, size + 1, 100), size // 100
        counts = {
            "applied": True,
            "corrected": len(changed),
            "deleted": gone,
            "same": size - len(changed) - gone,
        }
        return [seeded, step("reconcile", ["--reconcile", "--yes"], counts, changed)]


def _view(client):
    rows = {}
    for delivery in client.deliveries("failed", follow=False):
        rows[delivery.key] = None if delivery.kind == "leave" else delivery.row
    return list(filter(None, rows.values()))


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.seeding", description=__doc__)
    parser.add_argument("--resources", type=int, default=1_000_000, help="at least 1,000")
    size = parser.parse_args().resources
    if size < 1000:
        parser.error("--resources must be at least 1,000")
    print(report.describe_machine())
    with TemporaryDirectory(prefix="tailwatch-seeding-") as folder:
        steps = run(Path(folder), size)
    headings = ["step", "resources", "seconds", "command, CPU s", "server, CPU s"]
    rows = [
        [name, f"{size:,}", *(f"{each:.0f}" for each in figures[:3]), *map(report.mebibytes, figures[3:])]
        for name, *figures in steps
    ]
    report.table([*headings, "command, peak MiB", "server, peak MiB"], rows, text_columns=1)
    print("Every answer is right.")
    most_seconds = _SECONDS_A_MILLION * max(1, size / 1_000_000)
    if any(seconds > most_seconds or peak > _BUDGET_BYTES for _, seconds, *_, peak in steps):
        sys.exit("a target was missed")


if __name__ == "__main__":
    main()
