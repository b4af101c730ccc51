"""Each delivery's fate at each sink is true, whatever happened to it."""

import asyncio
import random

import pytest

from tailwatch.agents.host.shards.leftovers import Leftovers
from tailwatch.agents.sinks.base import SinkError, UnacceptableError
from tailwatch.agents.sinks.dispatch import parking
from tailwatch.client import ApiError, Client
from tailwatch.pipeline.access.grants import Grants
from tailwatch.pipeline.basics.times import DAY
from tailwatch.runtime.clock import wall_clock
from tailwatch.tables.shards import fates
from tailwatch.tables.shards.shard_store import ShardStore
from tailwatch.tables.shards.sink_ledger import Fate, Lane
from tests.isolation.storing import send
from tests.sinks.rules import FAILED, IDS, failed, ready, rule
from tests.sinks.scene import SINK, Pager, hurry, scene
from tests.support.processes import json_lines, tailwatch


@pytest.fixture(autouse=True)
def _hurry(monkeypatch):
    hurry(monkeypatch)


def test_a_throttle_an_edit_and_a_restart(tmp_path):
    async def story():
        throttled = rule("v", FAILED, ["s"], 'alert.throttle = { messages = 1, per = "1h" }')
        async with scene(tmp_path, SINK + throttled, {"s": Pager()}) as now:
            await now.send(failed("a"))
            assert not now.ledger.fates.all_lanes()  # the usual case stores nothing
            await now.send(failed("b"), failed("c"), ready("b"))
            before = [
                "enter a sent",
                "enter b held throttle",
                "enter c held throttle",
                "leave b skipped never_told",
            ]
            assert await now.fates() == before
            details = [each.sinks[0].detail for each in await now.deliveries()]
            assert "will not be sent" in details[1] and "is sent later" in details[2]
        edited = rule("v", FAILED.replace("| project", "| where true | project"), ["s"])
        async with scene(tmp_path, SINK + edited, {"s": Pager()}) as now:
            await now.until_fates(*before, "enter a skipped unchanged", "enter c sent")
            assert [each.before_edit for each in await now.deliveries(key="c")] == [True, False]

    asyncio.run(story())


def test_waiting_parked_resent_and_discarded(tmp_path):
    async def story():
        pager = Pager()
        async with scene(tmp_path, SINK + rule("v", IDS, ["s"]), {"s": pager}) as now:
            pager.error = SinkError("HTTP 503")
            await send(now.host, *map(failed, "abc"))
            await now.until_fates(*["row waiting failing"] * 3)
            pager.error = UnacceptableError("HTTP 400")
            await now.until_fates(*["row parked"] * 3)

            pager.error, (lane,) = None, now.ledger.parked.all_lanes()
            places = [(lane, *each) for each in now.ledger.parked.items(lane)]
            parking.discard(now.ledger, places[:1])
            parking.send_again(now.ledger, places[1:2], is_stream=False)
            await now.until_fates("row discarded", "row sent", "row parked")
            assert await now.fates(resource="b") == [
                "row sent"
            ]  # its row names no resource, but its cause does

    asyncio.run(story())


def test_a_parked_alert_is_sent_or_superseded_once_the_sink_works(tmp_path):
    async def story():
        pager = Pager()
        async with scene(tmp_path, SINK + rule("v", FAILED, ["s"]), {"s": pager}) as now:
            pager.error = UnacceptableError("HTTP 400")
            await now.send(failed("a"), failed("b"), failed("b", 1))
            pager.error = None
            await now.until_fates("enter a sent", "enter b parked", "update b sent")
            (lane,) = now.ledger.parked.all_lanes()
            parking.send_again(now.ledger, [(lane, *now.ledger.parked.page(lane, 1)[0])], is_stream=False)
            await now.until_fates("enter a sent", "enter b skipped superseded", "update b sent")

    asyncio.run(story())


@pytest.mark.parametrize(("count", "fate"), [(2, "sent"), (22, "skipped digest")])
def test_a_digest_is_not_its_deliveries(tmp_path, count, fate):
    async def story():
        chat, names = Pager(), [f"h{number:02}" for number in range(count)]
        chat.has_chats = True
        async with scene(tmp_path, SINK, {"s": chat}) as now:
            await now.send(*map(failed, names))
        async with scene(tmp_path, SINK + rule("v", FAILED, ["s"]), {"s": chat}) as now:
            await now.until_fates(*(f"enter {name} {fate}" for name in names))

    asyncio.run(story())


def test_a_sink_that_came_later_and_a_hidden_row_are_not_listed(tmp_path):
    async def story():
        wide = {"alice": 'grants = [{ workspace = "prod" }, { workspace = "lab" }]'}
        async with scene(tmp_path, SINK + rule("v", FAILED, []), {"s": Pager()}, **wide) as now:
            await now.send(failed("a", workspace="lab"))
        async with scene(tmp_path, SINK + rule("v", FAILED, ["s"]), {"s": Pager()}, **wide) as now:
            await now.send(failed("b"))
            await now.until_fates("enter a", "enter b sent")
            assert await now.fates(grants=Grants(workspaces={"prod": None})) == ["enter b sent"]

    asyncio.run(story())


def test_fates_expire_with_their_deliveries(tmp_path):
    async def story():
        pager = Pager()
        pager.takes_updates = False
        async with scene(tmp_path, SINK + rule("v", FAILED, ["s"]), {"s": pager}) as now:
            await now.send(*(failed(name, n) for name in "abc" for n in (0, 1)))
            (place,) = now.ledger.fates.all_lanes()
            await Leftovers(now.host.node, now.runner).remove()
            assert now.ledger.fates.size(place) == 3
            assert now.runner.store.deliveries.expire("alice", wall_clock() + DAY)
            await Leftovers(now.host.node, now.runner).remove()
            assert [span.fate for _, span in now.ledger.fates.items(place)] == [fates.UNKNOWN]

    asyncio.run(story())


def test_spans_agree_with_a_list_and_are_bounded(tmp_path, monkeypatch):
    store, place, chance = ShardStore(tmp_path / "shard", "process"), Lane("s", "i"), random.Random(1)
    expected = [None] * 60
    for _ in range(150):
        first, fate = chance.randrange(1, 55), Fate(chance.choice(("pause", "parked", "sent")))
        last = first + chance.randrange(4)
        fates.note_span(store.ledger, place, first, last, fate)
        expected[first : last + 1] = [fate] * (last + 1 - first)
        assert [fates.noted_fate(store.ledger, place, seq) for seq in range(1, 60)] == expected[1:]
    monkeypatch.setattr(fates, "MOST_SPANS", 10)
    for seq in range(100, 200, 2):
        fates.note_span(store.ledger, place, seq, seq, Fate("pause"))
    assert store.ledger.fates.size(place) <= 10
    assert fates.noted_fate(store.ledger, place, 100) == fates.UNKNOWN
    store.close()


@pytest.mark.slow
@pytest.mark.kafka
@pytest.mark.parametrize("make_site", ["worker"], indirect=True)
def test_fates_pauses_and_resending_through_the_api(make_site, receiver):
    rules = rule("down", FAILED, ["hook"], 'alert.labels = { host = "{id}" }')
    site = make_site(more=receiver.webhook("hook") + rules).start()
    clients = [Client(url, "alice-token") for url in site.urls]
    alice, operator = clients[0], Client(site.urls[-1], "ops-token", principal="alice")

    def command(*words):
        return tailwatch(*words, "--url", site.urls[-1], "--token", "alice-token")

    def listed(client, **narrowing):
        found = client.fates.list("down", page_size=1, **narrowing)
        return [(each.key, each.sinks[0].fate) for each in found]

    window = operator.pauses.add("down", duration="1h", labels={"host": "a"}, comment="CHG-1")
    assert b"will be paused from 2099" in command("pause", "down", "--from", "2099-01-01T00:00:00Z").stdout
    assert [(each.state, each.set_by) for each in alice.pauses.list("down")] == [
        ("active", "ops"),
        ("scheduled", "alice"),
    ]
    for wrong, said in [
        ({"labels": {"hots": "a"}}, "no label"),
        ({"until": "2020-01-01T00:00:00Z"}, "passed"),
    ]:
        with pytest.raises(ApiError, match=said):
            alice.pauses.add("down", **wrong)
    receiver.answer = lambda body: 400 if b'"key":"c"' in body else 200
    site.send(*map(failed, "abc"))
    site.until(lambda: listed(alice) == [("c", "parked"), ("b", "sent"), ("a", "held")])
    assert all(listed(each, resource="b") == [("b", "sent")] for each in (*clients, operator))
    assert site.api("bob").request("GET", "/v1/subscriptions/down/fates").error == (404, "not_found")

    for each in clients:
        refused = each.fates.resend()
        assert (refused.count, refused.sent, refused.parked, refused.cause) == (1, 0, 1, "HTTP 400")
    receiver.answer = lambda _: 200
    assert alice.fates.resend().sent == 1
    alice.pauses.end("down", window.id)
    site.until(lambda: listed(alice) == [(key, "sent") for key in "cba"])
    assert [each["key"] for each in json_lines(command("fates", "down", "--limit", "2").stdout)] == ["c", "b"]
