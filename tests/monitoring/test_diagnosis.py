"""What follows from reports that a test cannot quickly bring about."""

import pytest

from tailwatch.monitoring.diagnosis import diagnose
from tailwatch.monitoring.report import (
    ConnectorReport,
    DutyReport,
    KafkaReport,
    ShardReport,
    SinkReport,
    WorkerReport,
)

DUTIES = ("sequencer", "shard-0")


def worker(url, duty, **changed):
    shard = ShardReport(
        number=0,
        lag=0,
        delay_seconds=0,
        subscriptions={"stopped": 0},
        stopped=[],
        state_entries=0,
        largest_state=0,
        largest_subscription=None,
    )
    fields = {name: 0 for name, field in WorkerReport.model_fields.items() if field.annotation is int}
    fields |= {name: [] for name in ("wedged", "sinks", "heartbeats")}
    fields |= {"url": url, "unready": None, "clock_delay_seconds": 1, "max_delay_seconds": 60, "kafka": None}
    fields |= {"records": {"rejected": 0}, "refused_files": {}, "shards": [shard] * (duty == "shard-0")}
    fields["duties"] = [
        DutyReport(name=name, stage="running" if name == duty else "elsewhere", restarts=0, obstacle=None)
        for name in DUTIES
    ]
    return WorkerReport.model_construct(**fields | changed)


def test_a_silent_worker_leaves_its_shard_unowned():
    found = diagnose([worker("a", "sequencer")], silent=["b"])
    assert not found.flowing
    assert found.problems == [
        "Shard 0 is not running; no worker that answers has it.",
        "The worker at b does not answer.",
    ]


def test_a_silent_worker_without_duties_does_not_stop_the_flow():
    found = diagnose([worker("a", "sequencer"), worker("b", "shard-0")], silent=["c"])
    assert (found.flowing, found.well) == (True, False)


def test_a_shard_on_a_stale_replica_is_behind():
    found = diagnose([worker("a", "sequencer"), worker("b", "shard-0", clock_delay_seconds=300)])
    assert (found.flowing, found.problems) == (False, ["Shard 0, on b, is 5 minutes behind."])


def test_a_backlog_is_named_with_the_clock():
    kafka = KafkaReport(silence_seconds=0, replica_lag=0, replica_delay_seconds=0, source_lag={"t": 5000})
    late = {"clock_delay_seconds": 90, "kafka": kafka}
    (problem,) = diagnose(
        [worker("a", "sequencer", **late), worker("b", "shard-0", clock_delay_seconds=91)]
    ).problems
    assert (
        problem == "The clock is 90 s behind, and alerts are as late. Source records yet to be read: 5,000."
    )


@pytest.mark.parametrize(
    ("delay", "silence", "problems", "warnings"),
    [
        (1, 1, [], []),
        (20, 20, [], ["The connector has sent no heartbeat to beats for 20 s"]),
        (300, 300, ["The connector has sent no heartbeat to beats for 5 minutes"], []),
        (200, 1, ["The connector is catching up"], []),
    ],
)
def test_a_stalled_connector_is_named_in_place_of_the_clock(delay, silence, problems, warnings):
    state = ConnectorReport(
        heartbeat_topic="beats", delay_seconds=delay, silence_seconds=silence, is_silent=silence > 10
    )
    late = {"clock_delay_seconds": delay}
    found = diagnose([worker("a", "shard-0", **late), worker("b", "sequencer", connector=state, **late)])
    assert [each.partition(",")[0] for each in found.problems] == problems
    assert [each.partition(",")[0] for each in found.warnings] == warnings
    assert found.flowing == (not problems)


@pytest.mark.parametrize(
    ("health", "problems", "warnings"),
    [
        ({"failing_seconds": 5, "cause": "HTTP 500"}, [], ["has just failed, and is tried again: HTTP 500."]),
        (
            {"failing_seconds": 90, "cause": "HTTP 500"},
            ["has failed for 90 s: HTTP 500. Deliveries waiting: 5."],
            [],
        ),
        ({"delay_seconds": 90}, ["is 90 s behind. Deliveries waiting: 5."], []),
        ({"delay_seconds": 90, "paused": True}, [], ["is paused."]),
        ({"parked": 4}, [], ["has parked deliveries: 4."]),
    ],
)
def test_a_sink_is_judged_over_all_workers(health, problems, warnings):
    found = diagnose(
        [
            worker("a", "sequencer", sinks=[SinkReport(name="pager", backlog=2)]),
            worker("b", "shard-0", sinks=[SinkReport(name="pager", backlog=3, **health)]),
        ]
    )
    assert found.flowing
    assert found.problems == [f"The sink 'pager' {each}" for each in problems]
    assert found.warnings == [f"The sink 'pager' {each}" for each in warnings]


def test_a_clock_that_has_jumped_is_a_warning():
    found = diagnose([worker("a", "sequencer", clock_skew_seconds=-300), worker("b", "shard-0")])
    assert found.well and found.warnings == [
        "The machine's clock at a is 5 minutes behind, and is not followed."
    ]
