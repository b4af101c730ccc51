"""Why a rule did or did not fire, and queries of the past: through the API, the client and the commands."""

import asyncio
import json
from contextlib import closing
from datetime import UTC, datetime

import pytest

from tailwatch.client import Client
from tailwatch.pipeline.basics.times import DAY, MINUTE, format_time, parse_time
from tailwatch.runtime.clock import wall_clock
from tests.api.conftest import KEYRING
from tests.api.past import SiteWithPast
from tests.properties import streams
from tests.properties.naive.log import Change
from tests.security import plot, stage, worlds
from tests.support.api import asking
from tests.support.processes import json_lines, tailwatch
from tests.support.records import change, delete

START = (wall_clock() // (60 * MINUTE) - 3) * 60 * MINUTE
HOT = 'from resources | where resource.type = "host" and (resource.data.heat > 90 or not resource.data.fan)'


def minute(number):
    return format_time(START + number * MINUTE)


@pytest.fixture(scope="module")
def past(tmp_path_factory):
    def host(name, number, heat, **options):
        data = {"heat": heat, "fan": True, "key": "hunter2", "disks": [{"free": 50}] * 7 + [{"free": 1}]}
        return change(name, data, time=START + number * MINUTE, id=f"{name}-{number}", **options)

    records = [
        host("a", 0, 50),
        host("b", 1, 95),
        host("gone", 2, 99),
        host("vaulted", 3, 99, workspace="vault"),
    ]
    records += [
        host("a", 10, 95),
        host("a", 20, 80),
        delete("gone", time=START + 30 * MINUTE),
        host("a", 40, 60),
    ]
    records += [host("moved", 41, 99), host("moved", 50, 99, workspace="vault")]
    with closing(SiteWithPast(tmp_path_factory.mktemp("past"), records, more=KEYRING)) as site:
        site.start()
        site.api("alice").put(
            "hot", f"{HOT} | for 5m | until resource.data.heat < 70 | keep 3m", start="earliest"
        )
        yield site
        assert "Traceback" not in site.services[0].log


def ask(site, name, resource, number=None, principal="alice", query=""):
    body = {"id": resource} | ({} if number is None else {"asOf": minute(number)})
    return site.api(principal).request("POST", f"/v1/subscriptions/{name}/why{query}", body)


def explained(site, query, resource, number=None, **more):
    assert site.api("alice").put("tried", query, start="earliest", **more).status < 300
    answer = ask(site, "tried", resource, number)
    site.api("alice").request("DELETE", "/v1/subscriptions/tried")
    assert answer.status == 200, answer
    return answer.body


def test_an_alerts_life_is_explained_at_each_time(past):
    quiet, pending, firing, held, kept, over = (
        ask(past, "hot", "a", at).body for at in (5, 12, 16, 25, 41, 44)
    )
    assert [each["state"] for each in (quiet, pending, firing, held, kept, over)] == [
        *("inactive", "pending", "firing", "firing", "firing", "inactive")
    ]
    assert "(resource.data.heat is 50, resource.data.fan is true)" in quiet["verdict"]
    assert pending["timers"] == [{"kind": "for", "since": minute(10), "due": minute(15), "elapsed": False}]
    assert (firing["since"], over["since"]) == (minute(15), minute(43))
    assert kept["timers"][-1] == {"kind": "keep", "since": minute(40), "due": minute(43), "elapsed": False}
    of_type, either, until = held["conditions"]
    assert of_type == {
        "stage": "where",
        "text": 'resource.type = "host"',
        "value": True,
        "values": {"resource.type": "host"},
    }
    assert [each["value"] for each in (either, *either["terms"], until)] == [False] * 4
    assert until["values"] == {"resource.data.heat": 80} and "`until`" in held["verdict"]


def test_a_hidden_resource_is_answered_like_a_missing_one_and_a_deleted_one_is_explained(past):
    missing = ask(past, "hot", "nothing")
    assert missing.error == (404, "not_found")
    assert [ask(past, "hot", *each).body for each in (["vaulted"], ["vaulted", 9], ["moved"])] == [
        missing.body
    ] * 3
    assert ask(past, "hot", "moved", 47).body["state"] == "firing"
    gone = ask(past, "hot", "gone").body
    assert (gone["state"], gone["resource"]["deleted"]) == ("inactive", True) and minute(30) in gone[
        "verdict"
    ]
    assert ask(past, "hot", "a", principal="bob").error == (404, "not_found")
    assert ask(past, "hot", "vaulted", principal="ops", query="?principal=alice").body["state"] == "hidden"


def test_loops_lookups_ages_and_groups_show_what_they_read(past):
    query = (
        'from resources | lookup peer where peer.id = "b" | where age(resource) > 4m'
        " and any(d in resource.data.disks where d.free < 5) and resource.data.heat <= peer.data.heat"
        " | group by resource.type as kind | summarize count() as n | where n > $most"
    )
    answer = explained(past, query, "a", 15, parameters={"most": 1})
    lookup, age, loop, compared, having = answer["conditions"]
    assert (lookup["value"], lookup["values"]) == (True, {"peer.id": "b"})
    assert age["values"] == {"age(resource)": 5 * MINUTE}
    assert parse_time(answer["timers"][0]["due"]) == START + 14 * MINUTE + 1
    assert [(each["element"], each["values"]) for each in loop["terms"][:2]] == [
        (7, {"d.free": 1}),
        (0, {"d.free": 50}),
    ]
    assert compared["values"] == {"resource.data.heat": 95, "peer.data.heat": 95}
    assert (having["values"], answer["state"]) == ({"n": 2, "$most": 1}, "firing")
    assert answer["group"] == {"key": ["host"], "member": True, "values": {"kind": "host", "n": 2}}


def test_a_rule_on_events_is_explained_by_the_last_event(past):
    answer = explained(past, "from events | where changed(resource.data.heat)", "a", 12)
    assert (answer["state"], answer["event"]["eventId"]) == ("matched", "a-10")
    assert answer["conditions"][0]["values"] == {"resource.data.heat": 95, "previous.data.heat": 50}
    pattern = "from events | match up: resource.data.heat > 90"
    pattern += " then resource.data.heat < up.resource.data.heat within "
    missed, met = (explained(past, pattern + within, "a", 21) for within in ("8m", "12m"))
    assert [each["attempts"][0]["outcome"] for each in (missed, met)] == ["expired", "matched"]
    assert met["conditions"][1]["values"] == {"resource.data.heat": 80, "up.resource.data.heat": 95}
    silence = "from events | where resource.data.heat > 90 | match up: true then not false within 1h"
    assert "But the attempt that began at" in explained(past, silence, "a", 21)["verdict"]
    window = explained(past, "from events | window 15m | summarize count() as n | where n > 4", "a", 12)
    assert (window["state"], window["group"]["values"], window["conditions"][0]["value"]) == (
        "pending",
        {"n": 4},
        False,
    )


def test_neither_a_secret_nor_what_equals_it_is_shown(past):
    query = 'from resources | where resource.data.key = $key and upper(resource.data.key) != ""'
    query += " and resource.data is not null"
    answer = explained(
        past, f"{query} and age(resource) > $old", "a", secretParameters={"key": "hunter2", "old": "7m"}
    )
    assert [each["value"] for each in answer["conditions"]] == [True] * 4
    assert "hunter2" not in json.dumps(answer).lower() and answer["timers"] == []


def test_one_id_can_name_resources_of_two_sources(past):
    session = {
        "schemaVersion": "1.0",
        "eventId": "s",
        "type": "tool.started",
        "sessionId": "x",
        "workspaceId": "prod",
    }
    past.api("ops").ok("POST", "/v1/events", json.dumps(session | {"timestamp": minute(60)}).encode())
    past.send(change("session:x", {}))
    answer = explained(past, 'from resources | where resource.type != "host"', "session:x")
    assert [(each["resource"]["origin"], each["state"]) for each in (answer, *answer["others"])] == [
        ("sessions", "firing"),
        ("kessel", "inactive"),
    ]


def test_any_worker_explains_the_version_that_was_in_force(site, mine):
    def put(least):
        query = f"from resources | where resource.id = $id and resource.data.heat > {least}"
        assert site.api("alice").put(mine, query, parameters={"id": mine}, sinks=["file"]).status < 300

    put(90)
    site.send(change(mine, {"heat": 95}))
    site.until(lambda: any(each["subscription"] == mine for each in site.alerts()))
    before = datetime.fromtimestamp(wall_clock() / 1000, UTC)
    put(99)
    for url in site.urls:
        now, then = (Client(url, "alice-token").why(mine, mine, as_of=time) for time in (None, before))
        assert (now.rule.version, now.state, then.rule.version, then.state) == (
            "current",
            "inactive",
            "earlier",
            "firing",
        )
        assert then.conditions[1].text == "resource.data.heat > 90"
        assert [(each.kind, each.sinks[0].sink) for each in then.deliveries] == [("enter", "file")]
        assert f"made at {then.deliveries[0].time}, fired the alert. It " in then.verdict
        assert "the sink file." in then.verdict
    assert any(each["operation"] == "subscriptions.why" for each in site.audit())
    site.api("alice").request("DELETE", f"/v1/subscriptions/{mine}")


def test_a_query_of_the_past_is_stable_across_pages_and_refuses_other_times(past):
    alice, query = past.api("alice"), "from resources | where age(resource) > 3m | project resource.id as id"
    first = alice.query(query, asOf=minute(12), page={"size": 1})
    rest = {"page": {"cursor": first["nextCursor"]}}
    assert (first["asOf"], first["rows"], alice.query(query, asOf=minute(12), **rest)["rows"]) == (
        minute(12),
        [{"id": "b"}],
        [{"id": "gone"}],
    )
    early = alice.query(query, asOf=minute(-1))
    assert (early["rows"], [each["code"] for each in early["warnings"]]) == ([], ["beyond_retention"])
    for body, error in [
        ({"asOf": minute(13), **rest}, (409, "cursor_mismatch")),
        ({"asOf": "yesterday"}, (400, "invalid_parameter")),
        ({"asOf": format_time(wall_clock() + MINUTE)}, (400, "invalid_parameter")),
        ({"asOf": format_time(START - 400 * DAY)}, (410, "cursor_expired")),
    ]:
        assert alice.request("POST", "/v1/query", asking(query, **body)).error == error


def test_the_commands(past):
    def run(*arguments):
        return tailwatch(*arguments, "--url", past.urls[0], TAILWATCH_TOKEN="alice-token")

    def said(*arguments):
        return [(each["kind"], each["row"], each.get("time")) for each in json_lines(run(*arguments).stdout)]

    ids = f"{HOT} | for 5m | project resource.id as id"
    assert said("query", "-q", ids, "--until", minute(20)) == [
        (kind, {"id": name}, minute(at))
        for kind, name, at in [
            ("enter", "b", 6),
            ("enter", "gone", 7),
            ("enter", "a", 15),
            ("leave", "a", 20),
        ]
    ]
    assert said("query", "-q", ids, "--as-of", minute(6)) == [("row", {"id": "b"}, None)]
    total = 'from events | where resource.id = "a" | summarize count() as n'
    assert said("query", "-q", total) == [("row", {"n": 4}, None)]
    text = run("why", "hot", "a", "--as-of", minute(12), "--format", "text").stdout.decode()
    print(text)
    assert f"so it fires at {minute(15)}" in text and "resource.data.heat is 95" in text
    assert run("query", "-q", ids, "--policy", "policy.toml").returncode == 2


def test_insights_of_the_past_are_those_made_by_then_even_within_one_tick(tmp_path, monkeypatch):
    async def statuses():
        async with stage.running_world(tmp_path / "world", worlds.Case({}, 100, [], [], 0, 1)) as world:
            seen = Change(
                "seen",
                "updated",
                streams.START,
                streams.START,
                {"id": "h", "type": "host", "workspace_id": "lab"},
            )
            await world.play([seen], streams.START + 1000)
            alice = world.reader("alice")
            made = await alice.ask("insights.append", plot.proposal(), key="mine")
            await world.play([], streams.START + 1500)
            await world.reader("ops").ask("insights.transition", plot.move("confirmed"), made["insightId"])
            query = "from insights | project insight.status as s"
            times = (format_time(streams.START + later) for later in (999, 1499, 1500))
            return [(await alice.ask("query", {"query": query, "asOf": time}))["rows"] for time in times]

    stage.take_control(monkeypatch)
    assert asyncio.run(statuses()) == [[], [{"s": "proposed"}], [{"s": "proposed"}, {"s": "confirmed"}]]


def test_a_view_that_is_not_running_is_not_said_to_fire(past):
    past.api("alice").put("not-yet", HOT, start="2099-01-01T00:00:00Z")
    past.api("alice").put("halted", HOT)
    assert ask(past, "halted", "b").body["state"] == "firing"
    past.api("ops").ok("POST", "/v1/admin/subscriptions/stop", {"name": "halted"})
    past.until(lambda: "has stopped" in ask(past, "halted", "b").body["verdict"])
    for name, cause in (("not-yet", "before its start, 2099"), ("halted", "an operator has stopped")):
        answer = ask(past, name, "b").body
        assert answer["state"] == "inactive" and cause in answer["verdict"]
        assert [each["value"] for each in answer["conditions"]] == [True, True]
