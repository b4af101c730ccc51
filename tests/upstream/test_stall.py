"""A five-minute stall, as two workers and their operator see it. It began five minutes before the test."""

import json
from contextlib import closing
from uuid import uuid4

import pytest

from tailwatch.pipeline.basics.times import MINUTE, SECOND
from tailwatch.runtime.clock import wall_clock
from tests.monitoring.scraping import scrape
from tests.support.api import Api
from tests.support.processes import tailwatch
from tests.support.records import change, delete
from tests.support.topics import Topics
from tests.upstream.records import heartbeats, sent
from tests.upstream.site import ConnectorSite

pytestmark = pytest.mark.kafka

QUERIES = {
    "failed": 'from resources | where resource.data.status = "FAILED" | for 2m | project resource.id as id',
    "silent": 'from events | match a: event.operation = "created" then not event.operation = "updated"'
    " within 2m | project a.resource.id as id",
    "counts": "from events | window 1m | summarize count() as n",
}


@pytest.fixture
def site(broker, tmp_path, receiver):
    source = uuid4().hex
    pulse = f'[sinks.pulse]\ntype = "heartbeat"\nurl = "{receiver.url}"\nevery = "1s"\n'
    with (
        closing(Topics(broker.address)) as topics,
        closing(ConnectorSite(tmp_path, topics, source, f"{source}-beats", "10s", QUERIES, pulse)) as site,
    ):
        topics.create(source)
        yield site


def test_a_stall_is_one_problem_and_its_backlog_raises_only_true_alerts(site, receiver):
    topics, beats = site.topics, f"{site.source}-beats"
    zero = (wall_clock() // MINUTE - 5) * MINUTE

    def event(name, seconds, status="FAILED", operation="updated"):
        return change(name, {"status": status}, operation=operation, time=zero + seconds * SECOND)

    def until_stalled(number):
        site.services[number].until(
            lambda: (
                [each[:35] for each in site.status(number)["problems"]]
                == ["The connector has sent no heartbeat"]
            )
        )

    def clock_has_reached(time):
        now = wall_clock()
        return now - site.status()["workers"][0]["clockDelaySeconds"] * SECOND >= time

    before = [event(name, -30, operation="created") for name in ("recovers", "goes", "dies")]
    topics.send(site.source, before)
    site.start(2, TAILWATCH_METRICS_LISTEN="127.0.0.1:0", TAILWATCH_METRICS_MAX_STALL="4s")
    until_stalled(0)  # the heartbeat topic is not even there

    topics.create(beats)
    topics.send(beats, heartbeats(zero - MINUTE, zero))
    site.until(lambda: clock_has_reached(zero - 10 * SECOND))
    leader = site.urls.index(site.until(lambda: site.status()["owners"]["sequencer"]))
    probes = Api(site.services[leader].metrics_url())
    delay = site.until(lambda: scrape(probes.url).get("tailwatch_connector_delay_seconds"))
    assert delay >= 299
    site.until(lambda: scrape(probes.url)["tailwatch_connector_delay_seconds"] > delay + 5)
    assert probes.request("GET", "/healthz").status == 200
    done = tailwatch("status", "--url", site.urls[0], "--token", "ops-token")
    (problem,) = json.loads(done.stdout)["problems"]
    assert done.returncode == 1 and f"no heartbeat to {beats} for" in problem

    site.services.pop(leader).kill()
    site.urls.pop(leader)
    until_stalled(0)
    assert receiver.requests == []

    back = wall_clock()
    backlog = [
        before[2],
        event("goes", 5),
        delete("goes"),
        event("recovers", 70, "READY"),
        *(event("busy", seconds, "READY") for seconds in (130, 140, 250)),
    ]
    topics.send(beats, heartbeats(back, back))
    topics.send(site.source, [sent(record, back + 1) for record in backlog])

    def beat_until_well():
        now = wall_clock()
        topics.send(beats, heartbeats(now, now))
        return receiver.requests and site.status()["well"]

    site.until(beat_until_well)
    site.until(lambda: len(site.rows("counts")) >= 4 and site.rows("failed") and site.rows("silent"))
    assert [row.get("n") for row in site.rows("counts")[:4]] == [3, 2, 1, 2]
    assert site.rows("failed") == site.rows("silent") == [{"id": "dies"}]
    assert "Traceback" not in site.services[0].log
