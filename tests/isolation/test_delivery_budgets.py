"""A principal that stores too many deliveries loses its own oldest, and nobody else's."""

import asyncio
from contextlib import closing

import pytest

from tailwatch.agents.host.shards.expiry import Expiry, fair_share
from tailwatch.agents.sinks.base import Sink, UnacceptableError
from tailwatch.config.sinks import SinkSettings
from tailwatch.pipeline.access.grants import EVERYTHING
from tailwatch.pipeline.log.entries import Definition
from tailwatch.pipeline.subscriptions.subscription import Channel, DeliveryBuffer
from tailwatch.tables.shards.delivery_log import Budgets
from tailwatch.tables.shards.shard_store import ShardStore
from tests.api.conftest import make_site, serve  # noqa: F401
from tests.isolation.storing import hosting, readable, send, subscription, until
from tests.monitoring.scraping import exposition
from tests.support.records import change

ROWS = "from events | project resource.id as id, resource.data.text as text"
BOTH = subscription("flood", "alice", ROWS) + subscription("quiet", "bob", ROWS)


def large(number, workspace="prod"):
    return change(f"{workspace}-{number}", {"text": "x" * 1000}, workspace=workspace, kind="host")


def seqs(host, runner, name):
    return [each["seq"] for each in readable(runner.store, host.node.replica.definitions[name].incarnation)]


class Refusing(Sink):
    async def send(self, outgoing):
        raise UnacceptableError("refused")


def test_the_largest_are_cut_to_one_size():
    assert [fair_share([10, 500, 100], total) for total in (None, 610, 300, 110, 15)] == [
        None,
        None,
        190,
        50,
        5,
    ]


@pytest.mark.parametrize("setting", ["principal_bytes", "deliveries_bytes"])
def test_a_flood_pushes_out_only_its_own_oldest(tmp_path, setting):
    async def flood():
        async with hosting(tmp_path, f"retention.{setting} = 50000\n{BOTH}") as (host, runner):
            await send(host, *(large(number, "staging") for number in range(5)))
            for start in range(0, 200, 5):
                await send(host, *map(large, range(start, start + 5)))
            await Expiry(host.node, runner).enforce_budgets()
            assert 35_000 < runner.store.delivery_bytes()["alice"] <= 50_000
            kept = seqs(host, runner, "flood")
        async with hosting(tmp_path, BOTH) as (host, runner):
            assert seqs(host, runner, "flood") == kept == list(range(kept[0], 201))
            assert seqs(host, runner, "quiet") == [1, 2, 3, 4, 5]

    asyncio.run(flood())


def test_parked_deliveries_count_and_the_oldest_of_them_go(tmp_path):
    configuration = 'retention.principal_bytes = 50000\nsinks.s = { type = "file", path = "unused" }'

    async def flood():
        rule = subscription("flood", "alice", ROWS, ["s"])
        async with hosting(tmp_path, configuration + rule, {"s": Refusing(SinkSettings())}) as (host, runner):
            for start in range(0, 100, 5):
                await send(host, *map(large, range(start, start + 5)))
                await until(lambda: not runner.sink_health()["s"].backlog)
            await Expiry(host.node, runner).enforce_budgets()
            parked = runner.store.ledger.parked
            left = [each.outgoing.seq for _, each in parked.items(*parked.all_lanes())]
            assert left == list(range(left[0], 101)) and host.node.sink_counts["s"].lost == left[0] - 1
            assert abs(left[0] - seqs(host, runner, "flood")[0]) <= 5
            assert 35_000 < runner.store.delivery_bytes()["alice"] <= 50_000

    asyncio.run(flood())


@pytest.mark.parametrize("budgets", [Budgets(principal=20_000), Budgets(total=40_000)])
def test_a_flood_takes_no_more_of_the_deliveries_topic_than_its_share(tmp_path, budgets):
    """Kafka would drop the topic's oldest records, whoever's they are. The rest goes by the changelog."""
    channel = Channel(Definition("flood", "alice", "", {}, "now", (), EVERYTHING, "1" * 24), DeliveryBuffer())
    channel.origins = []

    def deliver(wall):
        checkpoint = store.prepare({channel: [channel.emit("row", {"text": "x" * 1000})]}, wall)
        store.commit(checkpoint)
        store.deliveries.expire_early("alice", store.delivery_bytes_of("alice") - 10_000, True, None)
        return sum(len(packed) for _, packed in checkpoint.logged)

    with closing(ShardStore(tmp_path / "shard", "scratch", budgets)) as store:
        assert 18_000 < sum(map(deliver, range(1, 201))) <= 20_000
        assert [each["seq"] for each in readable(store, "1" * 24)] == list(range(194, 201))
        store.deliveries.note_topic_trimmed(100)
        assert deliver(201)


def test_its_readers_and_the_operator_are_told_and_a_new_store_has_the_same(make_site):  # noqa: F811
    site = make_site(top="retention.principal_bytes = 30000", more=BOTH).start(1)

    def first(principal, name):
        with site.api(principal).deliveries(name) as stream:
            return stream.take(1)[0]

    def status():
        return site.api("ops").ok("GET", "/v1/status")

    def is_settled(worker):
        largest = max(each["largestDeliveryBytes"] for each in worker["shards"])
        return worker["deliveries"]["row"] == 102 and largest <= 30_000

    site.send(large(0), large(0, "staging"))
    cursor = first("alice", "flood")["cursor"]
    for start in range(1, 100, 10):
        site.send(*map(large, range(start, start + 10)))
    site.until(lambda: is_settled(status()["workers"][0]))

    assert any("'alice' has stored more" in each for each in status()["warnings"])
    assert 'early_bytes_total{setting="principal_bytes"} 0' not in exposition(site.urls[0], "ops-token")
    assert site.services[0].stop() == 0
    if site.command == "worker":
        (site.folder / "var-0").rename(site.folder / "lost")
    site.start(1)
    refusal = site.api("alice").request("GET", f"/v1/subscriptions/flood/deliveries?cursor={cursor}").body
    assert (
        refusal["error"]["code"] == "cursor_expired"
        and "retention.principal_bytes" in refusal["error"]["message"]
    )
    assert first("alice", "flood")["seq"] > 1 and first("bob", "quiet")["seq"] == 1
