"""A diff says what the edit itself then does. The clock is in the test's hands."""

import asyncio
import time
from collections import defaultdict
from itertools import product
from types import SimpleNamespace

import pytest

from tailwatch.pipeline.basics.times import format_time
from tests.properties.examples import examples
from tests.properties.naive.log import Change
from tests.properties.streams import START
from tests.security import stage, worlds
from tests.support.processes import PATIENCE_SECONDS

ABOVE = "from resources | where resource.data.n >= {}"
GROUPS = "from resources | group by resource.data.zone | summarize avg(resource.data.n) as n | where n >= {}"
ROWS = " | project resource.data.n as n"
PLAIN = [
    ABOVE.format(5) + ROWS,
    ABOVE.format(3) + " | for 20s" + ROWS,
    ABOVE.format(7) + " | until resource.data.n <= 1" + ROWS,
    ABOVE.format(8) + " | for 5s | until resource.data.n <= 2" + ROWS,
    ABOVE.format(6) + " | keep 15s" + ROWS,
]
GROUPED = [GROUPS.format(4), GROUPS.format(4) + " | for 10s", GROUPS.format(6) + " | until n < 2"]
EDITS = [
    (old, new, "earliest" if number % 4 == 3 else "now")
    for number, (old, new) in enumerate(
        [*product(PLAIN, PLAIN), *product(GROUPED, GROUPED), (PLAIN[0], GROUPED[0])]
    )
    if old != new
]


@pytest.fixture(autouse=True)
def _control(monkeypatch):
    stage.take_control(monkeypatch)
    nonces = iter(range(10**6))
    monkeypatch.setattr(
        "tailwatch.api.routes.subscriptions.uuid4", lambda: SimpleNamespace(hex=str(next(nonces)))
    )


def report(host, second, n, workspace="prod"):
    at, data = START + 1000 * second, {"n": n, "zone": f"z{host % 6}"}
    reported = {"id": f"h{host}", "type": "host", "workspace_id": workspace, "data": data}
    return Change(f"{host}-{second}", "updated", at, at, reported)


def running(folder):
    return stage.running_world(folder / "world", worlds.Case({"prod": None}, 1000, EDITS, [], 0, 1))


async def told(world, folder, seen):
    """Wait until the sink is reconciled, and give the keys that are new in it, by subscription and kind."""
    (runner,) = world.host.shards.values()
    ledger = runner.store.ledger
    async with asyncio.timeout(PATIENCE_SECONDS):
        while True:
            await world.host.settle()
            await runner.checkpointed()
            await world.drain("file")
            if not any(
                each.lanes("file") for each in (ledger.requests, ledger.reconciliations, ledger.queue)
            ):
                break
            await asyncio.sleep(0.01)
    found = defaultdict(set)
    for line in stage.sunk(folder / "world"):
        if line["deliveryId"] not in seen:
            seen.add(line["deliveryId"])
            found[line["subscription"], line["kind"]].add(str(line["key"]))
    return found


def keys(rows):
    assert rows["count"] == len(rows["sample"])
    return {str(each["key"]) for each in rows["sample"]}


@pytest.mark.parametrize("rng", list(examples("diff", 1)), ids=lambda _: "")
def test_a_diff_agrees_with_the_edit(tmp_path, rng):
    def reports(seconds):
        workspaces = ["prod"] * 9 + ["vault"]
        return [
            report(rng.randrange(12), each, rng.randrange(10), rng.choice(workspaces)) for each in seconds
        ]

    async def run():
        async with running(tmp_path) as world:
            alice, seen, expected = world.reader("alice"), set(), []
            await world.play(reports(range(20)), START + 19_000)
            for name, (old, _, start) in enumerate(EDITS):
                await alice.ask("subscriptions.put", {"query": old, "sinks": ["file"], "start": start}, name)
            await world.play(reports(range(20, 90)), START + 89_000)
            before = await told(world, tmp_path, seen)
            for name, (_, new, start) in enumerate(EDITS):
                body = {"query": new, "sinks": ["file"], "start": start}
                answer = await alice.ask("subscriptions.diff", body, name)
                assert answer["notCompared"] == []
                expected.append(answer["subscriptions"][0])
                await alice.ask("subscriptions.put", body, name)
            at_once = await told(world, tmp_path, seen)
            await world.play([START + 200_000], START + 200_000)
            return expected, before, at_once, await told(world, tmp_path, seen)

    expected, before, at_once, later = asyncio.run(run())

    for entry, edit in zip(expected, EDITS, strict=True):
        name, alerts = entry["name"], entry["alerts"]
        assert keys(alerts["fire"]) == at_once[name, "enter"], edit
        assert keys(alerts["resolve"]) == at_once[name, "leave"], edit
        assert keys(alerts["pending"]) == later[name, "enter"], edit
        assert keys(alerts["keep"]) <= before[name, "enter"] - at_once[name, "leave"], edit
        assert entry["sinks"][0]["fire"] == len(at_once[name, "enter"])
    for outcome in ("fire", "resolve", "keep", "pending"):
        assert any(entry["alerts"][outcome]["count"] for entry in expected)


def test_a_view_that_changes_while_it_is_read_is_compared_at_one_position(tmp_path, monkeypatch):
    # Every turn ends after one page, which has three resources.
    monkeypatch.setattr(
        "tailwatch.api.diffing.running.time", SimpleNamespace(monotonic=lambda: time.monotonic() + 99)
    )

    async def run():
        async with running(tmp_path) as world:
            alice, second = world.reader("alice"), 0
            await world.play([report(host, 0, 9) for host in range(40)], START)
            await alice.ask("subscriptions.put", {"query": ABOVE.format(5)}, "view")
            asking = asyncio.create_task(alice.ask("subscriptions.diff", {"query": ABOVE.format(4)}, "view"))
            while not asking.done():
                second += 1
                flipped = report(second % 40, second, 9 * (second // 40 % 2))
                await world.play([flipped], flipped.arrival)
            return asking.result()

    alerts = asyncio.run(run())["subscriptions"][0]["alerts"]
    assert (alerts["fire"]["count"], alerts["resolve"]["count"]) == (0, 0)


def test_other_rules_are_compared_by_what_they_would_have_delivered(tmp_path):
    def rule(least, summary):
        query = f"from events | where resource.data.n >= {least} | project resource.id as id"
        return {"query": query, "alert": {"summary": summary}}

    async def run():
        async with running(tmp_path) as world:
            alice = world.reader("alice")
            steps = [report(0, 0, 9), report(1, 100, 9), report(2, 110, 3), report(3, 120, 9, "vault")]
            await world.play([*steps, report(1, 130, 5)], START + 130_000)
            await alice.ask("subscriptions.put", rule(3, "{id}"), "rows")
            return [
                (await alice.ask("subscriptions.diff", rule(6, "{id}!"), "rows", period=period))[
                    "subscriptions"
                ][0]
                for period in ("1m", "7d")
            ]

    recent, whole = asyncio.run(run())

    made = recent["deliveries"]
    assert (recent["changed"], recent["alerts"]) == (["query", "alert.summary"], None)
    assert (made["since"], made["before"], made["after"]) == (format_time(START + 70_000), 3, 1)
    assert sorted(each["row"]["id"] for each in made["dropped"]["sample"]) == ["h1", "h2"]
    assert [each["time"] for each in made["dropped"]["sample"]] == [
        format_time(START + s) for s in (110_000, 130_000)
    ]
    (same,) = made["same"]["sample"]
    assert (same["formerAlert"]["summary"], same["alert"]["summary"]) == ("h1", "h1!")
    assert whole["deliveries"]["before"] == 4 and "does not reach back 7d" in whole["notes"][0]


def test_an_alert_is_kept_if_the_log_is_too_short_to_prove_the_new_for(tmp_path):
    async def run():
        async with running(tmp_path) as world:
            alice, seen = world.reader("alice"), set()
            await world.play([report(0, 0, 9), report(1, 0, 5)], START)
            await alice.ask("subscriptions.put", {"query": ABOVE.format(5), "sinks": ["file"]}, "view")
            await world.play([START + 100_000], START + 100_000)
            await told(world, tmp_path, seen)
            world.host.node.replica.expire(START + 50_000)
            body = {"query": ABOVE.format(6) + " | for 1m", "sinks": ["file"]}
            answer = await alice.ask("subscriptions.diff", body, "view")
            await alice.ask("subscriptions.put", body, "view")
            async with asyncio.timeout(PATIENCE_SECONDS):
                while len(stage.sunk(tmp_path / "world")) < 3:
                    await asyncio.sleep(0.01)
            return answer["subscriptions"][0]["alerts"], stage.sunk(tmp_path / "world")[2:]

    alerts, sent = asyncio.run(run())

    assert [keys(alerts[each]) for each in ("fire", "resolve", "keep", "pending")] == [
        set(),
        {"h1"},
        {"h0"},
        set(),
    ]
    assert [(each["kind"], each["key"]) for each in sent] == [("leave", "h1")]
