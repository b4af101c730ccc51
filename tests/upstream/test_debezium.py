"""PostgreSQL, Debezium on Kafka Connect, Kafka, a worker, and its alerts: all of them real."""

import json
import time
from contextlib import ExitStack, closing
from uuid import uuid4

import pytest

from tailwatch.pipeline.basics.times import SECOND
from tailwatch.runtime.clock import wall_clock
from tests.support.api import asking
from tests.support.processes import eventually
from tests.support.topics import Topics
from tests.upstream.connect import Connect
from tests.upstream.outbox import transaction
from tests.upstream.postgres import running_postgres
from tests.upstream.site import ConnectorSite
from tests.upstream.table import Shop, in_guide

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


@pytest.fixture(scope="module")
def upstream(broker, tmp_path_factory):
    with ExitStack() as stack:
        postgres = stack.enter_context(running_postgres())
        postgres.sql(in_guide("sql")[0])
        topics = stack.enter_context(closing(Topics(broker.address)))
        connect = Connect(tmp_path_factory.mktemp("connect"), broker.address, postgres, uuid4().hex[:12])
        for name in (
            connect.resources,
            connect.tuples,
            connect.heartbeats,
            connect.plain_heartbeats,
            connect.orders,
        ):
            topics.create(name)
        stack.callback(connect.kill)
        connect.start()
        yield postgres, connect, topics


@pytest.fixture
def path(upstream, tmp_path):
    postgres, connect, topics = upstream
    with closing(
        ConnectorSite(tmp_path, topics, connect.resources, connect.heartbeats, "3s", QUERIES)
    ) as site:
        yield postgres, connect, site.start()


@pytest.fixture
def shop(upstream, tmp_path):
    _, connect, topics = upstream
    eventually(lambda: len(topics.read(connect.orders)) >= 3, connect.log)
    shop = Shop(tmp_path, topics.address, connect.orders)
    yield shop
    shop.worker.kill()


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


NOISE = "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 400) n)"
SERIES = "(SELECT array_agg({}) FROM generate_series(1, 3000) n)"
CHANGES = [
    "INSERT INTO orders VALUES (4, 'globex', 'new', -0.05), (5, NULL, 'new', NULL)",
    "BEGIN; UPDATE orders SET total = 1 WHERE id = 4; UPDATE orders SET total = 2 WHERE id = 4; COMMIT",
    "UPDATE orders SET tenant_id = 'globex' WHERE id = 1; UPDATE orders SET tenant_id = NULL WHERE id = 3",
    "ALTER TABLE orders ADD note text, ADD due date, ADD at time, ADD doc jsonb, ADD ratio numeric,"
    " ADD ids int[], ADD tags text[], ADD refs uuid[];"
    " UPDATE orders SET due = '2026-05-14', at = '09:30', ratio = 1.125,"
    f" note = {NOISE}, doc = jsonb_build_object('a', {NOISE}), ids = {SERIES.format('hashint4(n)')},"
    f" tags = {SERIES.format('md5(n::text)')}, refs = {SERIES.format('md5(n::text)::uuid')}",
    "UPDATE orders SET status = 'toasted'",
    "UPDATE orders SET id = id + 10 WHERE id < 3",
    "DELETE FROM orders WHERE id = 4; INSERT INTO orders VALUES (4, 'acme', 'again');"
    " DELETE FROM orders WHERE id = 11",
    "TRUNCATE orders; INSERT INTO orders VALUES (4, 'acme', 'after'), (6, 'globex', 'after')",
    "DELETE FROM orders WHERE id = 6; INSERT INTO orders VALUES (6, 'acme', 'back')",
]


@pytest.mark.slow
def test_each_tenants_view_equals_the_table(upstream, shop):
    postgres, connect, topics = upstream

    def has_caught_up(principal, where):
        selected = postgres.sql(f"SELECT row_to_json(orders) FROM orders WHERE {where}").splitlines()
        asked = asking("from resources | project resource.id as id, resource.data as data")
        rows = shop.api(principal).request("POST", "/v1/query", asked).body.get("rows")
        seen = rows is not None and {row["id"]: row["data"] for row in rows}
        return seen == {f"orders:{row['id']}": row for row in map(json.loads, selected)}

    def check():
        shop.worker.until(lambda: has_caught_up("ops", "true"))
        assert has_caught_up("alice", "tenant_id = 'acme'") and has_caught_up(
            "globex", "tenant_id = 'globex'"
        )

    assert in_guide("toml")[0].replace("shop.public.orders", connect.orders) in shop.config
    shop.worker.until(shop.api(None).is_ready)
    check()
    shop.worker.until(shop.alerts)
    postgres.sql(in_guide("sql")[1])
    shop.worker.until(lambda: len(shop.alerts()) == 3)
    assert shop.alerts() == [("enter", "orders:2"), ("leave", "orders:2"), ("enter", "orders:1")]

    connect.commit_table_offsets()
    for change in CHANGES:
        postgres.sql(change)
        check()
    sent = [record.value or b"" for record in topics.read(connect.orders)]
    assert any(b"__debezium_unavailable_value" in value for value in sent)

    connect.kill()
    postgres.sql("INSERT INTO orders VALUES (7, 'globex', 'meanwhile')")
    connect.start()
    check()
    again = [record.value or b"" for record in topics.read(connect.orders)][len(sent) :]
    assert any(b'"op":"t"' in value for value in again), "the truncate was not sent again"
    (worker,) = shop.api("ops").ok("GET", "/v1/status")["workers"]
    assert worker["records"]["duplicate"] > 20 and not worker["records"]["rejected"]
