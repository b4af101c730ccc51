"""PostgreSQL, Debezium on Kafka Connect, Kafka, a worker, and its alerts: all of them real."""

import time
from contextlib import ExitStack, closing
from uuid import uuid4

import pytest

from tailwatch.pipeline.basics.times import SECOND
from tailwatch.runtime.clock import wall_clock
from tests.support.processes import eventually
from tests.support.topics import Topics
from tests.upstream.connect import Connect
from tests.upstream.outbox import transaction
from tests.upstream.postgres import running_postgres
from tests.upstream.site import ConnectorSite

pytestmark = pytest.mark.kafka

QUERIES = {
    "all": "from events | project resource.id as id, event.operation as operation, resource.type as type,"
    " resource.workspace_id as workspace, resource.data.status as status",
    "failed": 'from resources | where resource.data.status = "FAILED" | for 8s | project resource.id as id',
    "silent": 'from events | match a: event.operation = "created" then not event.operation != "created"'
    " within 8s grace 0s | project a.resource.id as id",
    "counts": 'from events | where event.operation != "deleted" and resource.data.status != "OFFLINE"'
    " | window 1s grace 6s | summarize count() as n",
}


@pytest.fixture
def path(broker, tmp_path):
    with ExitStack() as stack:
        postgres = stack.enter_context(running_postgres())
        topics = stack.enter_context(closing(Topics(broker.address)))
        connect = Connect(tmp_path, broker.address, postgres, uuid4().hex[:12])
        for name in (connect.resources, connect.tuples, connect.heartbeats, connect.plain_heartbeats):
            topics.create(name)
        stack.callback(connect.kill)
        connect.start()
        site = ConnectorSite(tmp_path, topics, connect.resources, connect.heartbeats, "3s", QUERIES)
        yield postgres, connect, stack.enter_context(closing(site)).start()


def test_changes_become_alerts_once_across_a_killed_connector(path):
    postgres, connect, site = path
    written = []

    def write(at, *changes):
        written.extend(changes)
        postgres.sql(
            "".join(
                transaction(name, operation, {"status": status}, kind="k8s_cluster", time=at)
                for name, operation, status in changes
            )
        )

    def in_kafka():
        return [dict(record.headers)["id"] for record in site.topics.read(connect.resources)]

    eventually(lambda: site.topics.read(connect.heartbeats), connect.log)
    site.until(lambda: site.status()["well"])
    postgres.sql(transaction("hidden", "created", workspace="staging") + transaction("hidden", "deleted"))
    start = wall_clock()
    write(start, *((name, "created", "FAILED") for name in ("recovers", "goes", "dies")))
    eventually(lambda: len(in_kafka()) == 5, connect.log)
    connect.kill()

    # Each would come too late for its deadline, if the clock went on.
    killed = wall_clock()
    write(killed, ("recovers", "updated", "READY"), ("goes", "deleted", "FAILED"))
    site.until_logged("no heartbeats on")
    time.sleep(max(start + 10 * SECOND - wall_clock(), 0) / SECOND)
    assert len(site.rows("all")) == 3
    assert site.rows("failed") == site.rows("silent") == []

    connect.start()
    eventually(lambda: len(set(in_kafka())) == 7, connect.log)
    assert len(in_kafka()) > 7, "nothing was redelivered"
    site.until_logged("the connector has caught up")
    write(wall_clock(), ("recovers", "updated", "OFFLINE"), ("recovers", "deleted", "OFFLINE"))
    site.until(lambda: len(site.rows("counts")) >= len({start // SECOND, killed // SECOND}))
    site.until(lambda: len(site.rows("all")) >= len(written) and site.rows("failed") and site.rows("silent"))

    assert site.rows("all") == [
        {"id": name, "operation": operation, "type": "k8s_cluster", "workspace": "prod", "status": status}
        for name, operation, status in written
    ]
    assert site.rows("failed") == site.rows("silent") == [{"id": "dies"}]
    assert sum(row["n"] for row in site.rows("counts")) == 4
    assert site.topics.read(f"{site.prefix}.dead-letters") == []
    assert len(site.topics.read(connect.tuples)) > 7
