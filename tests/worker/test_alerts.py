"""From the outbox topic to the alert topic, through a worker process and a real broker."""

import json
from itertools import islice

import pytest
from cloudevents.core.bindings.kafka import KafkaMessage, from_structured_event

from tailwatch.pipeline.basics.times import HOUR
from tailwatch.runtime.clock import wall_clock
from tailwatch.tools.traffic.generator import Traffic
from tests.support.processes import json_lines
from tests.support.records import change, delete
from tests.worker.deployment import EVERY_SHAPE, POLICY, by_subscription

pytestmark = pytest.mark.kafka

IDS = "from events | project resource.id as id"


def test_the_alert_topic_holds_what_a_backtest_gives(deployment):
    deployment.topics.create(deployment.source, partitions=3)
    deployment.send(*islice(Traffic(7, start=wall_clock() - HOUR, partitions=3, broken=0.002), 6000))
    deployment.configure(EVERY_SHAPE)
    expected = deployment.backtest(until=wall_clock())
    assert expected.keys() == EVERY_SHAPE.keys()

    worker = deployment.start()
    worker.until(lambda: len(deployment.alerts()) >= sum(map(len, expected.values())))
    assert worker.stop() == 0

    alerts = deployment.alerts()
    assert by_subscription(alerts) == expected
    assert len(alerts) == sum(map(len, expected.values()))
    assert by_subscription(json_lines((deployment.folder / "alerts.jsonl").read_text())) == expected
    for alert in alerts:
        assert (alert["globalSeq"] is None) == (EVERY_SHAPE[alert["subscription"]][0] != "ops")
    assert "Traceback" not in worker.log
    assert [path.name for path in deployment.folder.iterdir() if path.is_dir()] == ["var"]

    record = deployment.topics.read(deployment.alert_topic)[0]
    event = from_structured_event(KafkaMessage(dict(record.headers), record.key, record.value))
    assert (event.get_id(), event.get_subject()) == (alerts[0]["deliveryId"], alerts[0]["subscription"])
    assert event.get_data() == alerts[0]


def test_a_window_closes_while_the_topic_is_silent(deployment):
    deployment.topics.create(deployment.source, partitions=3)
    deployment.configure({"count": ("alice", "from events | window 1s grace 4s | summarize count() as n")})
    now = wall_clock()
    deployment.send(change("a", time=now), change("b", time=now), change("c", time=now, workspace="staging"))
    worker = deployment.start()
    (row,) = worker.until(lambda: deployment.rows("count"))
    assert row["n"] == 2
    worker.until(
        lambda: deployment.topics.group_offsets(f"{deployment.prefix}.sources") == {0: 3, 1: 0, 2: 0}
    )


def test_a_subscription_that_starts_now_is_told_no_history(deployment):
    deployment.topics.create(deployment.source)
    deployment.send(change("old", {"x": 1}, time=wall_clock() - HOUR))
    deployment.configure(
        {"ids": ("alice", IDS), "live": ("alice", "from resources | project resource.id as id")}, start="now"
    )
    deployment.config.write_text(deployment.config.read_text() + "alert.snapshot = true")  # of the view
    worker = deployment.start()
    worker.until(lambda: deployment.rows("live"))
    deployment.send(change("new"))
    worker.until(lambda: deployment.rows("ids") and len(deployment.rows("live")) == 2)

    assert deployment.rows("ids") == [{"id": "new"}]
    phases = [
        (alert["row"]["id"], alert["phase"]) for alert in deployment.alerts() if alert["kind"] == "enter"
    ]
    assert phases == [("old", "replay"), ("new", "live")]


def test_a_restart_applies_a_changed_policy_and_configuration(deployment):
    view = "from resources | project resource.id as id"
    deployment.topics.create(deployment.source)
    deployment.send(change("p"), change("s", workspace="staging"))
    deployment.configure({"view": ("alice", view), "gone": ("ops", IDS), "same": ("ops", IDS)})
    worker = deployment.start()
    worker.until(lambda: len(deployment.alerts()) == 5)
    assert worker.stop() == 0

    deployment.policy.write_text(POLICY.replace('{ workspace = "prod" }', '{ workspace = "staging" }'))
    deployment.configure(
        {"view": ("alice", view), "same": ("ops", f"{IDS}  # reworded"), "added": ("bob", IDS)}
    )
    deployment.send(delete("p"), delete("s"))
    worker = deployment.start()
    worker.until(lambda: len(deployment.alerts()) >= 13)
    assert worker.stop() == 0

    alerts = by_subscription(deployment.alerts())
    assert [(each["kind"], each.get("key")) for each in alerts["view"]] == [
        ("enter", "p"),
        ("notice", None),
        ("leave", "p"),
        ("enter", "s"),
        ("leave", "s"),
    ]
    assert [each["row"]["id"] for each in alerts["same"]] == ["p", "s", "p", "s"]
    assert [each["row"]["id"] for each in alerts["added"]] == ["s", "s"]
    assert len(alerts["gone"]) == 2
    assert len(deployment.alerts()) == 13, "a clean stop repeats nothing"


def test_agent_sessions_come_on_their_own_topic(deployment):
    sessions = f"{deployment.prefix}-sessions"
    deployment.topics.create(deployment.source)
    deployment.topics.create(sessions)
    deployment.configure(
        {"ids": ("alice", "from events | project resource.id as id, payload.tool as tool")},
        kafka=f'session_topics = ["{sessions}"]\nsession_workspace = "prod-eu"',
    )
    session = change("unused")
    session.headers = []
    session.value = json.dumps(
        {
            "schemaVersion": "1.0",
            "eventId": "e1",
            "type": "tool.started",
            "sessionId": "s1",
            "payload": {"tool": "bash"},
        }
    ).encode()
    deployment.topics.send(sessions, [change("forged"), session])
    deployment.send(session)
    worker = deployment.start()
    worker.until(lambda: deployment.rows("ids") and len(deployment.dead_letters()) == 2)
    assert deployment.rows("ids") == [{"id": "session:s1", "tool": "bash"}]
