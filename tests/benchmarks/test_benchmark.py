"""Tiny runs that keep the benchmark working. They assert nothing about time."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.benchmarks import streams
from tests.benchmarks.checking import BenchmarkError, check_rows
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
def test_every_contender_gives_the_right_answers(broker):
    arguments = "throughput --events 2000 --only floor tailwatch plain-faust --work filter mixed-300"
    printed = benchmark(*arguments.split(), **{ADDRESS_VARIABLE: broker.address})
    assert [printed.count(f"| {name} ") for name in ("floor", "tailwatch", "plain-faust")] == [1, 2, 1]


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
