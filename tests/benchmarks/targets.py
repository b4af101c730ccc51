"""The targets, and whether the figures meet them."""

import operator
from statistics import median
from typing import NamedTuple

from tailwatch.config.settings import Settings
from tests.benchmarks import report, work
from tests.benchmarks.latency import TARGET_LOAD

_PEER_RATIOS = {"flink": 1.5, "flink-whole": 1.5, "quix": 3, "plain-faust": 10}
_TESTS = {"at least": operator.ge, "under": operator.lt, "at most": operator.le}
_MEBIBYTE = 2**20


class Target(NamedTuple):
    measure: str
    figure: float | None
    test: str
    bound: float
    unit: str = "×"

    @property
    def verdict(self):
        if self.figure is None:
            return "not measured"
        return "met" if _TESTS[self.test](self.figure, self.bound) else "MISSED"


def judge(results):
    return [
        *_throughput(results.get("throughput", [])),
        *_workers(results.get("workers", [])),
        _latency(results.get("latency", [])),
        _joining(results.get("joining")),
        _replay(results.get("replay", [])),
        *_scaling(results.get("scaling", [])),
    ]


def show(targets):
    """What was not measured is only counted."""
    rows = [
        [
            each.measure,
            f"{each.test} {each.bound:,g}{each.unit}",
            each.verdict,
            f"{each.figure:,.2f}{each.unit}",
        ]
        for each in targets
        if each.figure is not None
    ]
    if rows:
        report.table(["measure", "target", "verdict", "figure"], rows, text_columns=3)
    met = sum(each.verdict == "met" for each in targets)
    print(f"Targets: {met} met, {len(rows) - met} missed, {len(targets) - len(rows)} not measured.")


def _throughput(rows):
    cells = {(row["contender"], row["work"]): row for row in rows}

    def ratio(ours, peer, theirs=None, rate="cpu_rate"):
        pair = cells.get(("tailwatch", ours)), cells.get((peer, theirs or ours))
        if not all(pair) or not pair[0]["warm"] or not (pair[1]["warm"] or peer == "unindexed"):
            return None  # a whole run includes a peer's start, and the half in which nothing of ours expires
        return pair[0][rate] / pair[1][rate]

    for peer, bound in _PEER_RATIOS.items():
        for name in ["filter"] if peer == "plain-faust" else work.SINGLES:
            yield Target(f"{name}, per CPU second, against {peer}", ratio(name, peer), "at least", bound)
    counts = [n for n in range(1001) if ("flink", f"mixed-{n}") in cells]
    theirs = f"mixed-{max(counts, default=1000)}"
    figure = ratio("mixed-1000", "flink", theirs)
    yield Target(f"mixed-1000, per CPU second, against flink on {theirs}", figure, "at least", 60)
    for rate, per in (("rate", "second"), ("cpu_rate", "CPU second")):
        figure = ratio("mixed-10000", "tailwatch", "filter", rate)
        yield Target(f"mixed-10000, per {per}, against the filter alone", figure, "at least", 0.5)
    most = cells.get(("tailwatch", "mixed-10000"))
    yield Target("mixed-10000, peak memory", most and most["peak_bytes"] / 1e6, "under", 1000, " MB")
    yield Target(
        f"{work.HARD}, per CPU second, against unindexed", ratio(work.HARD, "unindexed"), "at least", 5
    )


def _workers(rows):
    ratios = {row["work"]: row["ratio"] for row in rows}
    for name in dict.fromkeys([*work.SPREAD, *ratios]):
        measure = f"{name}, 8 partitions: CPU of one worker, over that of the busiest of four"
        yield Target(measure, ratios.get(name), "at least", 2.5)


def _joining(result):
    """A smaller inventory is not judged."""
    figure = median(result["seconds"]) if result and result["resources"] >= 1_000_000 else None
    return Target(
        "a new worker with an empty disk, at 1,000,000 resources: ready", figure, "at most", 30, " s"
    )


def _latency(rows):
    ours = (row for row in rows if row["contender"] == "tailwatch" and row["load"] == TARGET_LOAD)
    figure = next((row["p99_ms"] for row in ours), None)
    return Target("p99 from record to alert, at half of the peak", figure, "under", 100, " ms")


def _replay(rows):
    figure = rows[-1]["seconds"] / median(row["seconds"] for row in rows[:-1]) if rows else None
    return Target("replay of 1% of the log, against all of it", figure, "at least", 10)


def _scaling(rows):
    budget = Settings.model_fields["memory"].default / _MEBIBYTE
    for grows in ("events", "resources"):
        small, large = [row for row in rows if row["grows"] == grows] or (None, None)
        slowing, peak = (
            large and small["cpu_rate"] / large["cpu_rate"],
            large and large["peak_bytes"] / _MEBIBYTE,
        )
        yield Target(f"ten times the {grows}, CPU time per event", slowing, "at most", 1.3)
        yield Target(f"ten times the {grows}, peak memory", peak, "at most", budget, " MiB")
