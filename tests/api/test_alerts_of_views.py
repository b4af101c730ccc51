"""What `GET /v1/alerts` says of each kind of view, in one process and with the clock in the test's hands."""

import asyncio
from random import Random
from time import monotonic
from types import SimpleNamespace
from uuid import uuid4

import pytest

from tailwatch.config.policy import Policy, PolicyFile
from tailwatch.pipeline.basics.times import format_time
from tests.properties.streams import START
from tests.security import stage, worlds
from tests.support.records import change

MINUTE = 60_000
HOSTS = 'from resources | where resource.type = "host"'
DOWN = f"{HOSTS} and resource.data.down = true"
ROW = "project resource.id as id, resource.data.zone as zone"
BY_ZONE = f"{DOWN} | group by resource.data.zone | summarize count() as n"
IN_A_SICK_ZONE = (
    f'{HOSTS} | lookup z where z.type = "zone" and z.id = resource.data.zone | where z.data.down = true'
)
WAITS = {
    "plain": (DOWN, ROW),
    "held": (DOWN, f"keep 2m | {ROW}"),
    "until": (DOWN, f'until resource.data.zone = "z0" | {ROW}'),
    "grouped": (f"{BY_ZONE} | where n >= 2", ""),
    "lookup": (IN_A_SICK_ZONE, "project resource.id as id, z.id as zone"),
    "age": (f"{HOSTS} and age(resource) > 2m", ROW),
}
"""Each of these is tried with and without a `for` between its two parts."""
RANKED = f"{DOWN} | sort by resource.id | limit 2 | {ROW}"


def query(*stages):
    return " | ".join(filter(None, stages))


@pytest.fixture
def run(tmp_path, monkeypatch):
    stage.take_control(monkeypatch)
    monkeypatch.setattr("tailwatch.api.routes.subscriptions.uuid4", uuid4)  # each edit is a new incarnation

    async def in_a_world(test):
        case = worlds.Case({"prod": None}, 10_000, [None] * 20, [], 0, 1)
        async with stage.running_world(tmp_path / "world", case) as world:
            await at(world, 0)
            await test(world, world.reader("alice"))

    return lambda test: asyncio.run(in_a_world(test))


async def at(world, minute, **resources):
    time = START + minute * MINUTE
    await world.play([time], time)
    records = [
        change(
            name, data, time=time, workspace=data.get("in", "prod"), kind="zone" if name[0] == "z" else "host"
        )
        for name, data in resources.items()
    ]
    assert not await world.host.ingest(records)
    await world.host.settle()


async def put(reader, name, text, **more):
    assert "error" not in (answer := await reader.ask("subscriptions.put", {"query": text, **more}, name)), (
        answer
    )


async def rows_of(reader, name):
    """The view as a reader of its deliveries has it."""
    rows = {}
    for event, each in await reader.replay("subscriptions.deliveries", name=name):
        if event == "delivery":
            rows[str(each.get("key"))] = each["kind"] != "leave" and (each.get("row") or each.get("rows"))
    return {key: row for key, row in rows.items() if row}


async def alerts_of(reader, name, **filters):
    answer = await reader.ask("alerts", subscription=name, **filters)
    assert answer["complete"], answer
    assert answer["counts"]["firing"] + answer["counts"]["pending"] == len(answer["alerts"])
    return {str(each["key"]): each["row"] or each["rows"] for each in answer["alerts"]}


@pytest.mark.parametrize("most_read", [1000, 4], ids=["from-deliveries", "from-listings"])
def test_it_is_the_views_rows_and_timers(run, monkeypatch, most_read):
    """A key is pending if it would be in the view without `for`, `until` and `keep`, and is not firing."""
    monkeypatch.setattr("tailwatch.agents.host.alerts.firing._MOST_READ", most_read)
    monkeypatch.setattr("tailwatch.agents.host.alerts.firing._MOST_RANKINGS_READ", most_read)
    monkeypatch.setattr("tailwatch.pipeline.subscriptions.pending._TIMERS_AT_ONCE", 2)

    async def test(world, alice):
        rng, seen = Random(1), set()
        await put(alice, "ranked", RANKED)
        for name, (first, rest) in WAITS.items():
            await put(
                alice, f"{name}-now", query(first, rest if rest.startswith("project") else rest and ROW)
            )
            await put(alice, name, query(first, "for 2m", rest))
        for minute in range(1, 13):
            names = rng.sample([*(f"h{number}" for number in range(12)), "z0", "z1", "z2"], 4)
            states = [
                {
                    "down": rng.random() < 0.7,
                    "zone": f"z{rng.randrange(3)}",
                    "in": rng.choice(["prod"] * 5 + ["vault"]),
                }
                for _ in names
            ]
            await at(world, minute, **dict(zip(names, states, strict=True)))
            if minute % 3:
                continue
            assert await alerts_of(alice, "ranked") == await rows_of(alice, "ranked") != {}
            for name in WAITS:
                firing, passing = await rows_of(alice, name), await rows_of(alice, f"{name}-now")
                pending = {key: row for key, row in passing.items() if key not in firing}
                assert await alerts_of(alice, f"{name}-now") == passing
                assert await alerts_of(alice, name, state="firing") == firing
                assert await alerts_of(alice, name, state="pending") == pending
                seen |= {(name, state) for state, rows in enumerate([firing, pending]) if rows}
        assert len(seen) == 2 * len(WAITS)

    run(test)


def test_since_is_when_the_alert_began_through_updates_edits_and_expiry(run):
    async def starts(alice):
        found = (await alice.ask("alerts"))["alerts"]
        return {each["subscription"]: (each["state"], each["since"], each["sinceIsExact"]) for each in found}

    def time(minute):
        return format_time(START + minute * MINUTE)

    async def test(world, alice):
        paging = {"sinks": ["file"], "alert": {"summary": "{id} is down"}}
        await put(alice, "alone", query(DOWN, "for 2m", ROW))
        await put(alice, "paging", query(DOWN, "for 2m", ROW), **paging)
        await at(world, 1, h1={"down": True})
        assert set((await starts(alice)).values()) == {("pending", time(1), True)}
        assert (await alice.ask("alerts"))["alerts"][0]["firesAt"] == time(3)
        await at(world, 3)
        await at(world, 4, h1={"down": True, "zone": "z1"})
        assert set((await starts(alice)).values()) == {("firing", time(3), True)}
        await world.drain("file")
        listed = (await alice.ask("alerts", subscription="paging"))["alerts"][0]
        sent = stage.sunk(world.host.node.settings.data_dir.parent)[-1]["alert"]
        assert [listed[name] for name in ("alertKey", "since", "summary")] == [
            sent["key"],
            time(3),
            "h1 is down",
        ]

        await put(alice, "new", DOWN)
        assert (await starts(alice))["new"] == ("firing", time(4), True)
        await alice.ask("subscriptions.delete", name="new")

        await at(world, 9)
        await put(alice, "alone", query(DOWN, "for 1m", ROW))
        await put(alice, "paging", query(DOWN, "for 1m", ROW), **paging)
        await world.host.settle()
        await world.drain("file")
        await at(world, 30 * 24 * 60)
        while world.host.shards[0].store.deliveries.expire("alice", START + 10 * MINUTE):
            pass
        assert await starts(alice) == {
            "alone": ("firing", time(23 * 24 * 60), False),
            "paging": ("firing", time(3), True),
        }

    run(test)


def test_since_is_by_the_logs_clock_however_late_the_delivery_is_made(run):
    rules = {
        "plain": (DOWN, 1),
        "ranked": (RANKED, 1),
        "held": (query(DOWN, "for 2m"), 3),
        "tracked": (query(DOWN, "for 2m", "keep 1m"), 3),
        "grouped": (query(BY_ZONE, "where n > 0", "for 2m"), 3),
    }

    async def test(world, alice):
        paging = {"sinks": ["file"], "alert": {"summary": "down"}}
        await put(alice, "paging", rules["held"][0], **paging)
        await at(world, 1, h1={"down": True})
        hidden = change("secret", {}, time=START + 9 * MINUTE, workspace="vault")
        await world.play([], START + 10 * MINUTE)
        assert not await world.host.ingest([hidden])  # this passes the deadlines, and its stamp must not show
        await at(world, 10)
        await world.drain("file")
        assert stage.sunk(world.host.node.settings.data_dir.parent)[0]["alert"]["since"] == format_time(
            START + 10 * MINUTE
        )
        for name, (text, _) in rules.items():
            await put(alice, name, text, start="earliest")
        minutes = {name: minute for name, (_, minute) in rules.items()} | {"paging": 3}
        for edit in ("where true", "where not false"):
            await world.host.settle()
            found = (await alice.ask("alerts"))["alerts"]
            assert {each["subscription"]: (each["since"], each["sinceIsExact"]) for each in found} == {
                name: (format_time(START + minute * MINUTE), True) for name, minute in minutes.items()
            }
            await put(alice, "paging", query(DOWN, edit, "for 2m"), **paging)
            await world.host.settle()
            await world.drain("file")
        why = await alice.ask("subscriptions.why", {"id": "h1"}, "held")
        assert why["since"] == format_time(START + 3 * MINUTE)

    run(test)


def test_the_key_label_pauses_its_alert(run):
    async def test(world, alice):
        await put(alice, "zones", BY_ZONE)
        await at(world, 1, h1={"down": True, "zone": 1e21}, h2={"down": True, "zone": 1.0})
        labels = [each["keyLabel"] for each in (await alice.ask("alerts"))["alerts"]]
        streamed = await alice.replay("subscriptions.deliveries", name="zones", includeKeyLabel="true")
        assert {each["keyLabel"] for event, each in streamed if event == "delivery"} == set(labels)
        for number, label in enumerate(labels):
            await alice.ask("pauses.add", {"labels": {"key": label}}, "zones")
            assert [each["paused"] for each in (await alice.ask("alerts"))["alerts"]] == [True, number == 1]

    run(test)


def test_an_alert_keeps_the_severity_and_labels_that_its_sink_knows(run, monkeypatch):
    monkeypatch.setattr("tailwatch.api.handling.alert_survey._MOST_SEVERITIES", 2)

    async def listed(alice, name):
        answer = await alice.ask("alerts", subscription=name)
        found = [
            (each["severity"], each["labels"], each["summary"], each["paused"]) for each in answer["alerts"]
        ]
        return found or [each["reason"] for each in answer["incomplete"]]

    async def test(world, alice):
        alert = {"severity": "{zone}", "labels": {"zone": "{zone}"}, "summary": "in {zone}"}
        await put(alice, "paging", query(DOWN, ROW), sinks=["file"], alert=alert)
        await put(alice, "alone", query(DOWN, ROW), alert=alert)
        for minute in (1, 2):
            await at(world, minute, h1={"down": True, "zone": f"z{minute}"})
        assert await listed(alice, "alone") == [("z2", {"zone": "z2"}, "in z2", False)]
        assert await listed(alice, "paging") == [("z1", {"zone": "z1"}, "in z2", False)]
        await world.drain("file")
        await alice.ask("pauses.add", {"labels": {"zone": "z1"}}, "paging")
        await put(alice, "paging", query(DOWN, "where true", ROW), sinks=["file"], alert=alert)
        await world.host.settle()
        assert await listed(alice, "paging") == [("z1", {"zone": "z1"}, "in z2", True)]

        await at(world, 3, h2={"down": True, "zone": "z3"}, h3={"down": True, "zone": "z4"})
        assert await listed(alice, "alone") == await listed(alice, "alone") == ["too_large"]
        await at(world, 4, h2={"down": False}, h3={"down": False})
        assert await listed(alice, "alone") == [("z2", {"zone": "z2"}, "in z2", False)]

    run(test)


def test_a_view_that_cannot_be_read_is_named_and_shows_no_row(run, monkeypatch):
    monkeypatch.setattr("tailwatch.api.handling.alert_survey._SETTLING_SECONDS", 0.05)

    async def outcome(reader):
        answer = await reader.ask("alerts")
        assert answer["complete"] == (not answer["incomplete"])
        return [each["key"] for each in answer["alerts"]], [each["reason"] for each in answer["incomplete"]]

    async def test(world, alice):
        host, access = world.host, world.host.node.access
        await put(alice, "down", DOWN)
        await put(alice, "events", "from events")
        await at(world, 1, h1={"down": True}, h2={"down": True, "in": "lab"})
        assert await outcome(alice) == await outcome(world.reader("ops")) == (["h1", "h2"], [])
        assert await outcome(world.reader("neighbour")) == ([], [])

        runner = host.shards.pop(0)
        assert await outcome(alice) == ([], ["unavailable"])
        host.shards[0] = runner

        principals = dict(access.policy.principals)
        principals["alice"] = principals["alice"].model_copy(
            update={"grants": principals["alice"].grants[:1]}
        )
        with monkeypatch.context() as patch:  # The view has yet to hear of the narrower grants.
            patch.setattr(access, "note_change", lambda: None)
            access.replace_policy(Policy(PolicyFile.model_construct(workspaces={}, principals=principals)))
            assert await outcome(alice) == ([], ["loading"])
        access.note_change()
        while (found := await outcome(alice))[1]:
            assert found == ([], ["loading"])
        assert found == (["h1"], [])

        monkeypatch.setattr(
            type(host.node.settings.quotas), "spill_bytes", property(lambda _: 10), raising=False
        )
        await at(world, 2, h3={"down": True})
        assert await outcome(alice) == ([], ["too_large"])

    run(test)


def test_an_operator_may_name_an_owner_but_not_mistype_one(run):
    async def test(world, alice):
        for operation in ("alerts", "parked.list", "subscriptions.list", "progress"):
            assert "error" not in await world.reader("ops").ask(operation, principal="alice")
            for reader, code in ((world.reader("ops"), "not_found"), (alice, "permission_denied")):
                assert (await reader.ask(operation, principal="alcie"))["error"]["code"] == code

    run(test)


def test_a_poll_is_audited_at_first_and_then_once_an_hour(run, monkeypatch):
    async def test(world, alice):
        await put(alice, "down", DOWN)
        records, record = [], world.host.audit.record
        monkeypatch.setattr(world.host.audit, "record", lambda each: records.append(each) or record(each))
        for _ in range(3):
            await alice.ask("alerts")
            await alice.ask("fates.list", name="down")
        await alice.ask("alerts", state="firing")
        await world.reader("ops").ask("alerts")
        later = SimpleNamespace(monotonic=lambda: monotonic() + 3600)
        monkeypatch.setattr("tailwatch.agents.audit.polls.time", later)
        await alice.ask("alerts")
        assert [(each.actor, each.operation, each.count) for each in records] == [
            ("alice", "alerts", 1),
            ("alice", "fates.list", 1),
            ("alice", "alerts", 1),
            ("ops", "alerts", 1),
            ("alice", "alerts", 3),
        ]

    run(test)


def test_a_poll_reads_only_what_is_new(run, monkeypatch):
    async def test(world, alice):
        await put(alice, "down", DOWN)
        await at(world, 1, **{f"h{number}": {"down": True} for number in range(300)})
        assert (await alice.ask("alerts", limit=0))["counts"]["firing"] == 300
        await at(world, 2, h7={"down": False})
        runner, read = world.host.shards[0], []
        run_after = runner.run_after
        monkeypatch.setattr(runner, "run_after", lambda *place: read.append(place[1]) or run_after(*place))
        for _ in range(2):
            answer = await alice.ask("alerts", limit=0)
            assert (answer["alerts"], answer["counts"]["firing"], answer["nextCursor"]) == ([], 299, None)
        assert read == [300]
        for bad in ({"state": "open"}, {"limit": "-1"}, {"stat": "firing"}, {"cursor": "x"}):
            assert "error" in await alice.ask("alerts", **bad)

    run(test)
