"""The routes and fields that the console brought: history, progress, the language, and deliveries' times."""

from tailwatch.pipeline.basics.times import MINUTE, SECOND, format_time
from tailwatch.runtime.clock import wall_clock
from tests.api.past import SiteWithPast
from tests.support.records import change, delete


def test_a_history_has_only_what_the_principal_saw_newest_first(site, mine):
    site.send(
        change(mine, {"n": 1}, workspace="staging", operation="created"),
        change(mine, {"n": 2}),
        change(mine, {"n": 3}),
        change(mine, {"n": 4}, workspace="staging"),
    )
    alice, ops = site.api("alice"), site.api("ops", 1)

    first = alice.ok("POST", "/v1/resources/history", {"id": mine, "page": {"size": 1}})
    page = {"size": 1, "cursor": first["nextCursor"]}
    second = site.api("alice", 1).ok("POST", "/v1/resources/history", {"id": mine, "page": page})

    assert [(row["resource"]["data"], row["previous"]["data"]) for row in first["events"]] == [
        ({"n": 3}, {"n": 2})
    ]
    assert [(row["resource"]["data"], row["previous"]) for row in second["events"]] == [({"n": 2}, None)]
    assert (first["resource"], second["nextCursor"]) == (None, None)
    assert ops.ok("POST", "/v1/resources/history", {"id": mine})["resource"]["data"] == {"n": 4}
    for api, name in ((ops, mine), (alice, "another")):
        assert api.request("POST", "/v1/resources/history", {"id": name, "page": page}).error == (
            409,
            "cursor_mismatch",
        )


def test_a_deleted_resource_keeps_its_history(site, mine):
    site.send(change(mine, operation="created"), delete(mine))

    answer = site.api("alice").ok("POST", "/v1/resources/history", {"id": mine})

    assert [row["event"]["operation"] for row in answer["events"]] == ["deleted", "created"]
    assert answer["resource"] is None


def test_any_worker_tells_the_progress_of_the_principals_own_subscriptions(site, mine):
    names = [f"{mine}-{number}" for number in range(4)]
    query = f'from resources | where resource.id = "{mine}" | summarize count() as n'
    site.send(change(mine))
    for name in names:
        site.api("alice").put(name, query, sinks=["file"])

    def progress(principal, number=0):
        listed = site.api(principal, number).ok("GET", "/v1/progress")["subscriptions"]
        return [each for each in listed if each["name"] in names]

    for number in range(len(site.urls)):
        site.until(lambda n=number: [each["state"] for each in progress("alice", n)] == ["live"] * 4)
    found = progress("alice")[0]
    assert (found["deliveries"], found["stateEntries"], found["sinks"][0]["name"]) == (1, 1, "file")
    assert found["lagSeconds"] >= 0
    assert progress("bob") == progress("ops") == []
    for name in names:
        site.api("alice").ok("DELETE", f"/v1/subscriptions/{name}")


def test_every_field_of_the_language_can_be_named(site):
    for principal in ("alice", "ops"):
        api = site.api(principal)
        sources = api.ok("GET", "/v1/language")["sources"]
        assert list(sources) == api.ok("GET", "/v1/capabilities")["sources"]
        for source, fields in sources.items():
            paths = [field["path"] + ".anything" * field["open"] for field in fields]
            api.ok("POST", "/v1/explain", {"query": f"from {source} | project {', '.join(paths)}"})
        assert any(field["path"] == "globalSeq" for field in sources["events"]) == (principal == "ops")


def test_a_deliverys_time_is_its_events_or_its_deadline(request, tmp_path):
    start = wall_clock() - 60 * MINUTE
    past = (
        change("a", {"down": True}, time=start),
        change("b", {"down": True}, time=start + SECOND),
        change("hidden", workspace="vault", time=start + 15 * MINUTE),
        change("a", {"down": False}, time=start + 20 * MINUTE),
    )
    site = SiteWithPast(tmp_path, past)
    request.addfinalizer(site.close)
    site.start()
    query = "from resources | where resource.data.down | for 10m"

    def replay(principal, query=query, **more):
        with site.api(principal).subscribe(query, **more) as events:
            return events.replay()

    for principal in ("alice", "ops"):
        timed = replay(principal, includeTime=True)
        assert [(each["kind"], each["key"], each["time"]) for each in timed] == [
            ("enter", "a", format_time(start + 10 * MINUTE)),
            ("enter", "b", format_time(start + 10 * MINUTE + SECOND)),
            ("leave", "a", format_time(start + 20 * MINUTE)),
        ]
        resumed = replay(principal, includeTime=True, cursor=timed[0]["cursor"])
        assert [each["time"] for each in resumed] == [each["time"] for each in timed[1:]]
        apart = {"time": None, "cursor": None}
        assert [each | apart for each in timed] == [each | apart for each in replay(principal)]
    assert "time" not in replay("alice")[0]
    assert ["time" in each for each in replay("alice", "from resources", includeTime=True, start="now")] == [
        False
    ] * 2
