"""Tiny runs that keep the benchmark working. They assert nothing about time."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.benchmarks import capacity, retention, streams, targets, work
from tests.benchmarks.checking import BenchmarkError, check_rows
from tests.benchmarks.measure import Measurement, median_of
from tests.benchmarks.retention import Progress
from tests.benchmarks.workers import Cost
from tests.support.broker import ADDRESS_VARIABLE
from tests.support.processes import environment

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmark reads /proc")


def benchmark(*arguments, **variables):
    done = subprocess.run(
        [sys.executable, "-m", "tests.benchmarks", *arguments],
        cwd=Path(__file__).parents[2],
        env=environment(**variables),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "Every answer is right." in done.stdout
    return done.stdout


@pytest.mark.kafka
def test_the_contenders_that_need_no_installing_give_the_right_answers(broker, tmp_path):
    saved = tmp_path / "figures.json"
    arguments = "throughput --events 3000 --only floor tailwatch plain-faust --work filter mixed-300 --json"
    benchmark(*arguments.split(), saved, "--rounds=1", **{ADDRESS_VARIABLE: broker.address})
    cells = json.loads(saved.read_text(encoding="utf-8"))["throughput"]
    assert [(cell["contender"], cell["work"]) for cell in cells if cell["deliveries"]] == [
        ("floor", "decode"),
        ("tailwatch", "filter"),
        ("plain-faust", "filter"),
        ("tailwatch", "mixed-300"),
    ]


@pytest.mark.kafka
@pytest.mark.slow
def test_a_new_worker_answers_rightly(broker, tmp_path):
    arguments = "joining", "--stored=2000", "--rounds=1", f"--json={tmp_path / 'figures.json'}"
    assert " 2,000 | " in benchmark(*arguments, **{ADDRESS_VARIABLE: broker.address})


@pytest.mark.parametrize(
    ("trimmed", "swept", "fault"),
    [
        (0, 200_000, "0 log entries"),
        (200_000, 150_000, "150,000 event ids"),
        (400_000, 200_000, "log entries"),
    ],
)
def test_a_run_fails_unless_about_as_much_expires_as_arrives(trimmed, swept, fault):
    before = Progress(200_000, 0, 0)
    assert retention.check_expiry("a run", before, Progress(400_000, 210_000, 190_000)) == (1.05, 0.95)
    with pytest.raises(BenchmarkError, match=fault):
        retention.check_expiry("a run", before, Progress(400_000, trimmed, swept))


def test_the_rate_of_many_workers_follows_from_the_costs_of_four():
    def costs(*pairs):
        return [Cost(duties.split(", ") if duties else [], cost, 0, ()) for duties, cost in pairs]

    apart = costs(("sequencer", 11), ("shard-0", 6), ("reads 1", 17), ("", 5))
    shared = costs(("sequencer", 10), ("shard-0, shard-1, reads 1", 28.5), ("shard-2, reads 4", 22))
    found = capacity.costs_of(apart, shared + costs(("shard-3, reads 3", 20.5)))
    assert found == capacity.Costs(sequencing=10, following=5, reading=12, shard=1, subscriptions=40)
    assert capacity.rate_of(found, 4) == (1e6 / 28.5, "shards")
    assert capacity.rate_of(found, 32) == (1e6 / 10, "sequencing")


def test_a_cell_is_its_median_run_by_cpu():
    runs = [Measurement(100, 100, 1, cpu, peak, 0, 0, True) for cpu, peak in ((4, 40), (1, 10), (2, 20))]
    median = median_of(runs)
    assert (median.cpu_rate, median.peak_bytes, median.cpu_rates) == (50, 20, (25, 50, 100))


def test_latency_is_judged_at_half_of_the_peak():
    rows = [{"contender": "tailwatch", "load": load, "p99_ms": ms} for load, ms in ((0.25, 50), (0.5, 200))]
    (judged,) = (each for each in targets.judge({"latency": rows}) if each.figure)
    assert (judged.figure, judged.verdict) == (200, "MISSED")


def test_a_target_is_met_missed_or_not_measured():
    rates = {"tailwatch": 30_000, "flink": 25_000, "plain-faust": 1000, "quix": 10}
    cells = [
        {"contender": name, "work": "filter", "cpu_rate": rate, "rate": 1, "warm": name != "quix"}
        for name, rate in rates.items()
    ]
    judged = {each.measure: (each.figure, each.verdict) for each in targets.judge({"throughput": cells})}
    assert judged["filter, per CPU second, against flink"] == (1.2, "MISSED")
    assert judged["filter, per CPU second, against plain-faust"] == (30, "met")
    assert judged["filter, per CPU second, against quix"] == (None, "not measured")


@pytest.mark.parametrize("name", ["mixed-10000", "hard-1000"])
def test_the_subscriptions_of_a_set_all_differ(name):
    different = {(each.rule.query, each.workspaces) for each in work.subscriptions(name)}
    assert len(different) == int(name.partition("-")[2])


def test_the_memory_scenario_gives_the_right_answers():
    assert "Start-up" in benchmark("memory", "--resources", "2000")


def test_the_budget_scenario_gives_the_right_answers():
    assert "| 300MiB " in benchmark("budget", "--hosts", "1000", "--budgets", "300MiB")


@pytest.mark.parametrize(
    ("found", "fault"), [([1], "1 missing"), ([1, 2, 2], "1 unexpected"), ([1, 3], "missing.*unexpected")]
)
def test_a_wrong_answer_fails(found, fault):
    with pytest.raises(BenchmarkError, match=fault):
        check_rows("a contender", [{"n": 1}, {"n": 2}], [{"n": n} for n in found])


@pytest.mark.kafka
def test_the_streams_scenario_runs_and_checks_its_answers(broker, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("TEST_KAFKA_BROKERS", broker.address)
    streams.run(tmp_path, streams=20, history=1000, seconds=1)
    assert capsys.readouterr().out.count(f" {streams.EVENTS_A_SECOND * streams.STREAMS_EACH:,} |") == 3


@pytest.mark.kafka
def test_the_lookups_scenario_gives_the_right_answers(broker):
    shown = benchmark(
        "lookups", "--hosts", "1000", "--only", "tailwatch", **{ADDRESS_VARIABLE: broker.address}
    )
    for row in (
        "1,000 hosts, joined",
        "10 subscriptions with lookups",
        "each affected row",
        "a tick with an age",
    ):
        assert f"| {row}" in shown
