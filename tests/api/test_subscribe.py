"""Ad-hoc subscriptions, on both hosts. A cursor from one worker is used on the other."""

import pytest

from tailwatch.pipeline.basics.times import HOUR, format_time
from tailwatch.runtime.clock import wall_clock
from tests.support.api import asking
from tests.support.records import change, delete

EVENTS = "from events | where resource.data.test = $test"
RESOURCES = "from resources | where resource.data.test = $test"
IDS = f"{EVENTS} | project resource.data.n as n"


def numbered(mine, *numbers, workspace="prod"):
    return [change(f"{mine}-{n}", {"test": mine, "n": n}, workspace=workspace) for n in numbers]


def without_cursor(delivery):
    return {key: value for key, value in delivery.items() if key not in ("cursor", "phase")}


def test_replay_then_caught_up_then_the_tail(site, mine):
    site.send(
        *numbered(mine, 1), *numbered(mine, 2, workspace="staging"), *numbered(mine, 3, workspace="prod-eu")
    )
    with site.api("alice").subscribe(IDS, parameters={"test": mine}) as stream:
        replay, caught_up = stream.until("caught_up")
        site.send(*numbered(mine, 4, workspace="staging"), *numbered(mine, 5))
        _, live = stream.until("delivery")
        _, keepalive = stream.until("keepalive")

    deliveries = [*replay, live.data]
    assert [(each["seq"], each["phase"], each["row"]["n"], each["globalSeq"]) for each in deliveries] == [
        (1, "replay", 1, None),
        (2, "replay", 3, None),
        (3, "live", 5, None),
    ]
    assert caught_up.data == {"watermark": None, "cursor": caught_up.id}
    assert (live.id, keepalive.id) == (live.data["cursor"], keepalive.data["cursor"])
    assert len({len(cursor) for cursor in (replay[0]["cursor"], caught_up.id, live.id, keepalive.id)}) == 1

    with site.api("alice", 1).subscribe(IDS, parameters={"test": mine}) as again:
        assert list(map(without_cursor, again.replay())) == list(map(without_cursor, deliveries))
    with site.api("ops").subscribe(IDS, parameters={"test": mine}) as everything:
        replay, caught_up = everything.until("caught_up")
    assert [each["row"]["n"] for each in replay] == [1, 2, 3, 4, 5]
    assert replay[0]["globalSeq"] < replay[-1]["globalSeq"] <= caught_up.data["watermark"]


@pytest.mark.parametrize(
    "query",
    [
        IDS,
        f"{EVENTS} | sort by resource.data.n desc | limit 2 | project resource.data.n",
        f"{EVENTS} | match a: true then b: true within 1h | project a.resource.data.n, b.resource.data.n",
        f"{RESOURCES} | project resource.data.n",
        f"{RESOURCES} | summarize count() as n, p50(resource.data.n) as middle",
        f"{RESOURCES} | sort by resource.data.n | limit 2 | project resource.data.n",
    ],
)
def test_each_cursor_resumes_with_exactly_the_rest(site, mine, query):
    site.send(*(change(f"{mine}-{n % 3}", {"test": mine, "n": n}) for n in range(5)), delete(f"{mine}-1"))
    with site.api("alice").subscribe(query, parameters={"test": mine}) as stream:
        whole = stream.replay()
    assert len(whole) >= 3
    for taken, last in enumerate(whole, 1):
        resume = {"cursor": last["cursor"]} if taken % 2 else {"headers": {"Last-Event-ID": last["cursor"]}}
        with site.api("alice", 1).subscribe(query, parameters={"test": mine}, **resume) as stream:
            assert list(map(without_cursor, stream.replay())) == list(map(without_cursor, whole[taken:]))


def test_a_window_and_a_timer_fire_on_a_resumed_stream(site, mine):
    window = f"{EVENTS} | window 1s grace 2s | summarize count() as n | project n"
    held = f"{RESOURCES} | for 2s | project resource.data.n as n"
    now, cursors = wall_clock(), {}
    site.send(*(change(f"{mine}-{n}", {"test": mine, "n": n}, time=now + HOUR // 100) for n in (1,)))
    for query in (window, held):
        with site.api("alice").subscribe(query, parameters={"test": mine}) as stream:
            early, caught_up = stream.until("caught_up")
            cursors[query] = early, caught_up.id
    for query, (early, cursor) in cursors.items():
        with site.api("alice", 1).subscribe(query, parameters={"test": mine}, cursor=cursor) as stream:
            (delivery,) = early or stream.take(1)
        assert (delivery["seq"], delivery["row"]) == (1, {"n": 1})


def test_starting_now_skips_history_but_a_view_begins_with_a_snapshot(site, mine):
    site.send(*numbered(mine, 2, 1))
    alice, options = site.api("alice"), {"parameters": {"test": mine}, "start": "now"}
    with alice.subscribe(IDS, **options) as events, alice.subscribe(RESOURCES, **options) as view:
        assert events.replay() == []
        assert [(each["kind"], each["key"]) for each in view.replay()] == [
            ("enter", f"{mine}-1"),
            ("enter", f"{mine}-2"),
        ]
        site.send(delete(f"{mine}-2"))
        assert [each["row"] for each in events.take(1)] == [{"n": 2}]
        assert [(each["seq"], each["kind"]) for each in view.take(1)] == [(3, "leave")]


def test_starting_at_a_time(site, mine):
    site.send(*numbered(mine, 1))
    between = wall_clock() + 1
    site.until(lambda: wall_clock() > between)
    site.send(*numbered(mine, 2))
    with site.api("alice").subscribe(IDS, parameters={"test": mine}, start=format_time(between)) as stream:
        assert [each["row"] for each in stream.replay()] == [{"n": 2}]


def test_a_cursor_is_bound_to_its_query_parameters_and_principal(site, mine):
    with site.api("alice").subscribe(IDS, parameters={"test": mine}) as stream:
        cursor = stream.until("caught_up")[1].id

    def refusal(principal="alice", query=IDS, test=mine, cursor=cursor):
        body = asking(query, parameters={"test": test}, cursor=cursor)
        answer = site.api(principal).request("POST", "/v1/subscribe", body)
        assert "cursor" not in answer.body["error"]
        return answer.error

    altered = [
        cursor[:at] + ("B" if cursor[at] == "A" else "A") + cursor[at + 1 :] for at in (0, 3, 9, 70, -2)
    ]
    refusals = [refusal(principal="bob"), refusal(query=EVENTS), refusal(test="other")]
    refusals += [refusal(cursor=each) for each in (*altered[:4], cursor[:-4], cursor + "\n", "", "é")]
    assert set(refusals) == {(409, "cursor_mismatch")}
    with site.api("alice").subscribe(
        f"{IDS}  # reworded", parameters={"test": mine, "unused": 1}, cursor=cursor
    ) as stream:
        assert stream.replay() == []


def test_a_plan_may_stand_for_the_text(site, mine):
    site.send(*numbered(mine, 1))
    alice, parameters = site.api("alice"), {"test": mine}
    explained = alice.ok("POST", "/v1/explain", asking(IDS, parameters=parameters))
    assert (explained["shape"], explained["bound"]["entries"]) == ("filter", 0)
    for body in ({"plan": explained["plan"]}, {"query": {"plan": explained["plan"]}}):
        with alice.stream(
            "POST", "/v1/subscribe", {"apiVersion": "query.usl.dev/v1", "parameters": parameters, **body}
        ) as stream:
            assert [each["row"] for each in stream.replay()] == [{"n": 1}]


@pytest.mark.parametrize(
    ("body", "status", "code", "said"),
    [
        (asking("from events | where resource.tpye = 1"), 400, "type_error", "did you mean resource.type"),
        (asking("from events | summarize count() as n"), 400, "unsupported_capability", "window"),
        (asking("from events | project globalSeq"), 403, "permission_denied", "globalSeq"),
        (asking("from events | sort by eventId | limit 1001"), 422, "resource_limit", "1,000"),
        (asking("from events", apiVersion="query.usl.dev/v2"), 400, "unsupported_version", "v1"),
        (asking("from events", start="yesterday"), 400, "invalid_parameter", "earliest"),
        (asking("from events", start="9999-01-01T00:00:00Z"), 400, "invalid_parameter", "future"),
        (asking("from events", paramters={}), 400, "invalid_parameter", "did you mean parameters"),
        (asking(IDS), 400, "invalid_parameter", "$test"),
        ({}, 400, "invalid_parameter", "exactly one"),
        (b"{", 400, "invalid_parameter", "not JSON"),
        (b"[]", 400, "invalid_parameter", "should be an object"),
    ],
)
def test_a_refusal_comes_before_any_stream(site, body, status, code, said):
    answer = site.api("alice").request("POST", "/v1/subscribe", body)
    assert answer.error == (status, code)
    assert said in answer.body["error"]["message"]
