"""A delivery that fails, or a long backlog, holds up only its own subscription."""

import asyncio
import threading
from contextlib import closing

import pytest

from tailwatch.agents.host.shards.delivery_reader import DeliveryReader
from tailwatch.agents.sinks.base import Sink
from tailwatch.agents.sinks.retries import Retries
from tailwatch.config.sinks import SinkSettings
from tailwatch.pipeline.access.grants import Grants
from tailwatch.pipeline.ad_hoc.cursors import DeliveryMark
from tailwatch.runtime.clock import wall_clock
from tests.isolation.storing import hosting, send, subscription, until
from tests.sinks.rules import FAILED, IDS, failed
from tests.support.receivers import HttpReceiver

SINK = 'sinks.s = { type = "file", path = "unused" }\n'


def of_alice(count, sink, query=IDS):
    return "".join(subscription(f"a{number}", "alice", query, [sink]) for number in range(count))


@pytest.fixture
def receiver():
    with closing(HttpReceiver().start()) as receiver:
        yield receiver


@pytest.fixture
def no_retries(monkeypatch):
    """Whatever waits for a retry never comes."""
    monkeypatch.setattr("tailwatch.agents.sinks.retries._FIRST_SECONDS", 3600)
    return 'max_backoff = "1h"\ntimeout = "1h"'


@pytest.mark.parametrize("how", ["answers 500", "hangs"])
def test_eight_failing_deliveries_hold_up_no_other_subscription(
    tmp_path, receiver, no_retries, monkeypatch, how
):
    monkeypatch.setattr("tailwatch.agents.sinks.limiter._SLOW_SECONDS", 0.02)
    monkeypatch.setattr("tailwatch.agents.host.shards.runner._DRAIN_SECONDS", 0)
    ended, arrived = threading.Event(), []

    def answer(body):
        arrived.append(body)
        if b"poison" not in body:
            return 200
        ended.wait(120 if how == "hangs" else 0)
        return 500

    receiver.answer = answer
    own = subscription(
        "own", "alice", IDS.replace("| project", '| where resource.id = "good" | project'), ["hook"]
    )
    rules = of_alice(8, "hook") + own + subscription("other", "bob", IDS, ["hook"])

    async def live():
        async with hosting(tmp_path, receiver.webhook("hook", no_retries) + rules, shards=2) as (host, _):
            await send(host, failed("poison"))
            await until(lambda: len(arrived) == 8)
            await send(host, failed("good"), failed("page", workspace="staging"))
            await until(lambda: len(receiver.taken()) == 2)
            assert {each["subscription"] for each in receiver.taken()} == {"own", "other"}
            assert len(arrived) == 10, "nothing overtakes a failing delivery of its own subscription"

    try:
        asyncio.run(live())
    finally:
        ended.set()


@pytest.mark.parametrize("answer", [429, (503, {"Retry-After": "1"}), "nobody listens"])
def test_a_receiver_that_is_down_is_asked_once_for_all(tmp_path, no_retries, monkeypatch, answer):
    monkeypatch.setattr("tailwatch.agents.sinks.limiter._SLOW_SECONDS", 3600)
    monkeypatch.setattr("tailwatch.agents.host.shards.runner._DRAIN_SECONDS", 0)

    async def live(receiver):
        rules = of_alice(8, "hook") + subscription("other", "bob", IDS, ["hook"])
        async with hosting(tmp_path, receiver.webhook("hook", no_retries) + rules, shards=2) as (host, _):
            await send(host, failed("first"))
            await until(lambda: host.node.sink_counts["hook"].failures)
            for number in range(10):
                await send(host, failed(f"page-{number}", workspace="staging"))
            assert host.node.sink_counts["hook"].failures == 1

    with closing(HttpReceiver(lambda _: answer)) as receiver:
        asyncio.run(live(receiver if answer == "nobody listens" else receiver.start()))


def test_a_hundred_failing_subscriptions_are_not_retried_a_hundred_times_as_often(monkeypatch):
    now, retries = 0.0, Retries(60_000)
    monkeypatch.setattr("tailwatch.agents.sinks.retries.time.monotonic", lambda: now)
    backoffs, count = [retries.lane_failed("alice", 1, "HTTP 500", now) for _ in range(100)], 0
    while now < 3600:
        now, at = min((retries.due_at("alice", each), at) for at, each in enumerate(backoffs))
        backoffs[at], count = (
            retries.lane_failed("alice", backoffs[at].attempts + 1, "HTTP 500", now),
            count + 1,
        )

    assert count < 700
    assert retries.due_at("bob", retries.lane_failed("bob", 1, "HTTP 500", now)) <= now + 0.5
    assert retries.due_at("alice", retries.lane_failed("alice", 1, "HTTP 500", now)) <= now + 8


class Recording(Sink):
    def __init__(self):
        super().__init__(SinkSettings())
        self.shipments = []

    async def send(self, outgoing):
        self.shipments.append([each.principal for each in outgoing])
        await asyncio.sleep(0)


class OneByOne(Recording):
    at_once, is_stream = 1, False


@pytest.mark.parametrize("kind", [Recording, OneByOne])
def test_principals_take_turns_however_many_subscriptions_one_has(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(
        "tailwatch.agents.sinks.dispatch.shares.STEP_SECONDS", 0
    )  # so that a slice is a single step
    monkeypatch.setattr("tailwatch.agents.host.shards.runner._DRAIN_SECONDS", 0)
    rules, sink = SINK + of_alice(30, "s") + subscription("other", "bob", IDS, ["s"]), kind()

    async def live():
        async with hosting(tmp_path, rules, {}) as (host, _):
            await send(host, *(failed(f"h{number}") for number in range(200)))
            await send(host, failed("page", workspace="staging"))
        async with hosting(tmp_path, rules, {"s": sink}) as (host, _):
            await until(lambda: any("bob" in each for each in sink.shipments))

    asyncio.run(live())
    assert [each for shipment in sink.shipments for each in shipment].index("bob") <= (
        1 if kind is OneByOne else 200
    )


def test_a_reader_looks_ahead_a_run_at_a_time(tmp_path, monkeypatch):
    async def live():
        async with hosting(tmp_path, subscription("view", "alice", FAILED)) as (host, runner):
            for number in range(20):
                await send(host, failed(f"h{number}"))
            looks, deliveries = [], runner.store.deliveries
            real = deliveries.stored_after
            monkeypatch.setattr(
                deliveries, "stored_after", lambda *place: looks.append(place) or real(*place)
            )
            mark = DeliveryMark(host.node.replica.definitions["view"].incarnation, 0)
            for _ in ("from the start", "from the middle of the stretch"):
                looks.clear()
                reader, read = DeliveryReader(runner, Grants(), mark), []
                while len(read) < 10:
                    read += reader.read(run := reader.next_run(), run.last_seq)
                    assert len(looks) <= 3
                    looks.clear()
                mark = read[-1].mark
            assert mark.seq == 20

    asyncio.run(live())


def test_a_message_that_hangs_at_a_chat_service_holds_up_no_other(tmp_path, receiver, no_retries):
    ended, arrived = threading.Event(), []

    def answer(body):
        arrived.append(body)
        ended.wait(120 if b"poison" in body else 0)
        return 200

    receiver.answer = answer
    url = receiver.url.replace("http", "json", 1)
    sink = f'[sinks.chat]\ntype = "apprise"\nurls = ["{url}"]\n{no_retries}\n'

    async def live():
        rules = of_alice(1, "chat") + subscription("other", "bob", IDS, ["chat"])
        async with hosting(tmp_path, sink + rules) as (host, _):
            await host.tick()
            await send(host, failed("poison", time=wall_clock() + 1))
            await until(lambda: arrived)
            await send(host, failed("page", workspace="staging", time=wall_clock() + 1))
            await until(lambda: host.node.sink_counts["chat"].sent == 1)
            assert b"page" in arrived[1] and b"poison" not in arrived[1]
            ended.set()

    try:
        asyncio.run(live())
    finally:
        ended.set()
