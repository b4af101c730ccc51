"""Nothing stays in a shard's store for sinks, subscriptions and grants that are gone."""

import asyncio

import pytest

from tailwatch.agents.host.shards.expiry import Expiry
from tailwatch.agents.host.shards.leftovers import Leftovers
from tailwatch.agents.sinks.base import Sink, SinkError, UnacceptableError
from tailwatch.config.sinks import SinkSettings
from tailwatch.pipeline.basics.times import DAY
from tailwatch.runtime.clock import wall_clock
from tests.isolation.storing import hosting, send, subscription, until
from tests.sinks.rules import FAILED, failed

SINK = 'sinks.s = { type = "file", path = "unused" }\n'
RULE = subscription("down", "alice", FAILED, ["s"])


class Choosy(Sink):
    at_once, is_stream = 1, False

    def __init__(self, paused=False):
        super().__init__(SinkSettings(max_backoff="10ms", paused=paused))

    async def send(self, outgoing):
        if b"refused" in bytes(outgoing[0].delivery):
            raise UnacceptableError("refused")
        if b"failing" in bytes(outgoing[0].delivery):
            raise SinkError("down")


async def days_pass(monkeypatch, host, runner, days):
    now = wall_clock() + days * DAY
    for module in ("expiry", "leftovers", "runner"):
        monkeypatch.setattr(f"tailwatch.agents.host.shards.{module}.wall_clock", lambda: now)
    await host.tick(now)
    await send(host)
    await Expiry(host.node, runner).remove_old()
    await Leftovers(host.node, runner).remove()
    await Leftovers(host.node, runner).remove_grants()
    await runner.checkpointed()


def stored_keys(runner):
    database = runner.store.database
    return {key for table in ("state", "deliveries", "meta") for key, _ in database[table].scan(b"")}


@pytest.mark.parametrize("is_paused", [False, True], ids=["removed", "paused"])
def test_all_goes_in_time_that_a_removed_subscription_left_for_a_sink(tmp_path, monkeypatch, is_paused):
    async def live():
        async with hosting(tmp_path, "") as (host, runner):
            await send(host, failed("unseen", workspace="elsewhere"))
            empty = stored_keys(runner)
        async with hosting(tmp_path, SINK + RULE, {"s": Choosy()}) as (host, runner):
            await send(host, failed("taken"), failed("refused"), failed("failing"))
            await until(lambda: host.node.sink_counts["s"].failures >= 2)
            monkeypatch.setattr(runner, "drain", lambda: asyncio.sleep(0))
        sinks = {"s": Choosy(paused=True)} if is_paused else {}
        async with hosting(tmp_path, SINK * is_paused, sinks) as (host, runner):
            ledger = runner.store.ledger
            await days_pass(monkeypatch, host, runner, 1)
            assert ledger.parked.all_lanes() and ledger.alerts.all_lanes() and runner.store.owed["s"]
            await days_pass(monkeypatch, host, runner, 20)
            assert ledger.parked.all_lanes() and ledger.alerts.all_lanes() and not runner.store.owed["s"]
            await days_pass(monkeypatch, host, runner, 32)
            assert stored_keys(runner) <= empty
            assert host.node.sink_counts["s"].lost == 2

    asyncio.run(live())


def test_grants_are_kept_only_while_something_was_made_under_them(tmp_path, monkeypatch):
    async def live():
        digests, sinks = [], {"s": Choosy()}
        for number in range(4):
            alice = f'grants = [{{ workspace = "prod" }}, {{ workspace = "w{number}" }}]'
            async with hosting(tmp_path, SINK + RULE, sinks, alice=alice) as (host, runner):
                await send(host, failed(f"h{number}", workspace="prod" if number == 1 else "elsewhere"))
                await until(lambda: not runner.sink_health()["s"].backlog)
                digests.append(host.node.replica.definitions["down"].grants.digest())
        sinks["s"].settings = SinkSettings(paused=True)
        async with hosting(tmp_path, SINK + RULE, sinks, alice=alice) as (host, runner):
            ledger = runner.store.ledger
            ((_, alert),) = ledger.alerts.items(*ledger.alerts.all_lanes())
            await days_pass(monkeypatch, host, runner, 6)
            assert all(map(runner.store.grants, digests[1:]))
            await days_pass(monkeypatch, host, runner, 8)
            assert set(filter(runner.store.grants, digests)) == {alert.latest.grants, digests[-1]}

    asyncio.run(live())
