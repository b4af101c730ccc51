"""One-off queries, on both hosts."""

import pytest

from tailwatch.api.table import ROUTES
from tests.support.api import asking
from tests.support.records import change, delete

EVENTS = "from events | where resource.data.test = $test"
RESOURCES = "from resources | where resource.data.test = $test"
N = "project resource.data.n as n"


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        (f"{EVENTS} | {N}", [3, 0, 4, 1, 2, 4]),
        (f"{EVENTS} | {N} | limit 5", [3, 0, 4, 1, 2]),
        (f"{EVENTS} | {N} | sort by n desc", [4, 4, 3, 2, 1, 0]),
        (f"{EVENTS} | sort by resource.data.long, resource.data.n | limit 5 | {N}", [0, 1, 2, 3, 4]),
        (f"{EVENTS} | group by resource.data.n as k | summarize count() as n | project n", [1, 1, 1, 1, 2]),
        (f"{EVENTS} | match a: true then b: true within 1h | {N}", [4]),
        (f"{RESOURCES} | {N}", [0, 1, 2, 3]),
        (f"{RESOURCES} | sort by resource.data.n desc | {N}", [3, 2, 1, 0]),
        (f"{RESOURCES} | summarize sum(resource.data.n) as n", [6]),
        (f"{RESOURCES} and false | summarize count() as n", [0]),
        (f"{RESOURCES} | for 1ms | {N}", [0, 1, 2, 3]),
        (f"{RESOURCES} | for 1h | {N}", []),
    ],
)
def test_pages_keep_to_one_snapshot_on_any_worker(site, mine, query, expected):
    def record(n, **options):
        return change(f"{mine}-{n}", {"test": mine, "n": n, "long": "x" * 200}, **options)

    site.send(*map(record, (3, 0, 4, 1, 2)), record(9, workspace="staging"))
    site.send(delete(f"{mine}-4"))
    rows, page = [], {"size": 2}
    for number in range(10):
        result = site.api("alice", number).query(query, parameters={"test": mine}, page=page)
        assert (result["asOfSeq"], result["watermarks"]) == (None, None)
        rows += result["rows"]
        if result["nextCursor"] is None:
            break
        assert len(result["rows"]) == 2
        page["cursor"] = result["nextCursor"]
        site.send(record(-1 - number), delete(f"{mine}-3"), change(f"{mine}-2", {"test": mine, "n": 7}))
    assert [row["n"] for row in rows] == expected


def test_one_who_sees_everything_is_told_the_snapshot(site, mine):
    site.send(*(change(f"{mine}-{n}", {"test": mine}) for n in range(2)))
    options = {"parameters": {"test": mine}, "freshness": {"kind": "wait", "timeoutMs": 30_000}}
    first = site.api("ops").query(
        f"{EVENTS} | project globalSeq", page={"size": 1}, includeExplain=True, **options
    )
    site.send(change(f"{mine}-late", {"test": mine}))
    second = site.api("ops", 1).query(
        f"{EVENTS} | project globalSeq", page={"cursor": first["nextCursor"]}, **options
    )

    assert second["rows"] == [{"globalSeq": first["rows"][0]["globalSeq"] + 1}]
    assert second["asOfSeq"] == first["asOfSeq"] >= second["rows"][0]["globalSeq"]
    assert second["queryHash"] == first["queryHash"] == first["explain"]["queryHash"]
    assert [(each["index"], each["used"]) for each in first["watermarks"]] == [
        ("log", True),
        ("resources", False),
        ("insights", False),
    ]
    for principal, query in (("ops", EVENTS), ("alice", EVENTS)):
        body = asking(query, parameters={"test": mine}, page={"cursor": first["nextCursor"]})
        assert site.api(principal).request("POST", "/v1/query", body).error == (409, "cursor_mismatch")


def test_an_open_window_is_given_with_a_warning(site, mine):
    site.send(change(mine, {"test": mine}))
    result = site.api("alice").query(
        f"{EVENTS} | window 31d | summarize count() as n | project n", parameters={"test": mine}
    )
    assert (result["rows"], [each["code"] for each in result["warnings"]]) == ([{"n": 1}], ["partial"])


def test_no_route_serves_data_without_a_token(site):
    document = site.api(None).ok("GET", "/openapi.json")
    assert site.api(None).ok("GET", "/healthz") == {"status": "alive"}
    routes = [
        (method.upper(), path)
        for path, item in document["paths"].items()
        for method in item
        if "/v1/" in path
    ]
    assert len(routes) == len([route for route in ROUTES if "/v1/" in route.path]) > 20
    for method, path in routes:
        for token in (None, "alice-tokem"):
            answer = site.api(None, token=token).request(
                method, path.format(name="x", id="x"), asking("from events")
            )
            assert (*answer.error, answer.headers["WWW-Authenticate"]) == (401, "permission_denied", "Bearer")
    capabilities = site.api("bob").ok("GET", "/v1/capabilities")
    assert (capabilities["principal"], capabilities["host"], capabilities["sinks"]) == (
        "bob",
        site.command,
        [],
    )


def test_only_serve_takes_events_and_only_from_one_who_sees_everything(site):
    assert site.api("alice").request("POST", "/v1/events", b"").error == (403, "permission_denied")
    answer = site.api("ops").request("POST", "/v1/events", b'{"ts_ms": 1}\n{broken\n')
    if site.command == "worker":
        assert answer.error == (400, "unsupported_capability")
    else:
        (rejection,) = answer.body.pop("rejections")
        assert answer.body == {"records": 2, "events": 0, "duplicates": 0, "skipped": 1, "rejected": 1}
        assert rejection["place"] == "body:2"
