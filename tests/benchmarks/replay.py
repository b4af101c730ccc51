"""Replay from the beginning, for principals who see 1% of the log and for one who sees all."""

import time
from collections import Counter
from contextlib import closing
from random import Random

from tailwatch.client import Client
from tests.benchmarks import report, work
from tests.benchmarks.alerts import comparable
from tests.benchmarks.checking import check_rows
from tests.benchmarks.contenders import tailwatch
from tests.benchmarks.measure import answer_to, await_alerts, check_alerts
from tests.benchmarks.work.shapes import event_rows
from tests.benchmarks.work.single import FILTER, reaches

_NARROW_SHARE, _NARROW_PRINCIPALS = 0.01, 3
_HEADINGS = ["principal", "workspaces", "share of the log", "deliveries", "seconds", "CPU seconds"]


def run(bench):
    dataset, subscriptions = bench.dataset(), work.subscriptions("filter")
    history = dataset.history
    sizes = Counter(change.after.workspace for change in history.changes)
    principals = {f"narrow-{n + 1}": each for n, each in enumerate(_narrow_sights(sizes))} | {"ops": None}
    answer, rows = answer_to(subscriptions, history), []
    with bench.trial(subscriptions, dataset.topic) as (trial, alerts):
        report.progress(f"replay: filling a log with {dataset.count:,} records")
        with tailwatch.workers(trial, principals=principals, top='memory = "256MiB"') as (worker,):
            for _ in await_alerts(worker.process, alerts, len(answer.rows)):
                pass
            check_alerts("the worker that fills the log", alerts, answer)
            worker.process.until(lambda: _is_idle(worker.process))
            for name, workspaces in principals.items():
                share = sum(sizes[each] for each in workspaces or sizes) / sizes.total()
                row = {"principal": name, "workspaces": workspaces and len(workspaces), "share": share}
                rows.append(row | _replay(worker, name, _expected(history, workspaces)))
    report.table(_HEADINGS, list(map(_cells, rows)), text_columns=1)
    return rows


def _narrow_sights(sizes):
    """They share no workspace, so that none finds its events cached for another."""
    wanted, names = _NARROW_SHARE * sizes.total(), sorted(name for name in sizes if name and "ws-" in name)
    Random(0).shuffle(names)
    for _ in range(_NARROW_PRINCIPALS):
        chosen, size = set(), 0
        for name in names:
            if size + sizes[name] <= wanted and size < 0.99 * wanted:
                chosen.add(name)
                size += sizes[name]
        names = [name for name in names if name not in chosen]
        yield frozenset(chosen)


def _is_idle(process):
    """Compactions go on for a while after the last record."""
    before = process.sample()
    time.sleep(0.5)
    return process.sample().cpu - before.cpu < 0.1


def _expected(history, workspaces):
    changes = history.events(workspaces, "host") if workspaces else history.changes
    return event_rows(change for change in changes if reaches(change, 10))


def _replay(worker, principal, expected):
    client, began = Client(worker.url, f"{principal}-token"), worker.process.sample()
    with closing(client.subscribe(FILTER.query, start="earliest", follow=False)) as stream:
        found = list(stream)
    ended = worker.process.sample()
    rows = ([comparable(principal, each.kind, each.row) for each in side] for side in (expected, found))
    check_rows(f"the replay for {principal}", *rows)
    return {
        "deliveries": len(found),
        "seconds": ended.wall - began.wall,
        "cpu_seconds": ended.cpu - began.cpu,
    }


def _cells(row):
    return [
        row["principal"],
        str(row["workspaces"] or "all"),
        f"{row['share']:.2%}",
        f"{row['deliveries']:,}",
        f"{row['seconds']:.2f}",
        f"{row['cpu_seconds']:.2f}",
    ]
