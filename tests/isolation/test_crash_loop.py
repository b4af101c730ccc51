"""A subscription that kills its process is set aside, and the rest are served. The processes really die."""

from contextlib import ExitStack

import pytest

from tests.api.conftest import site_maker
from tests.isolation.dying import (
    IDS,
    deaths_until_set_aside,
    ids_sent,
    planted,
    progress,
    send_and_die,
    sent,
    stops_sent,
    until_state,
)
from tests.support.records import change

VIEW = "from resources | project resource.id as id"
GROUPED = "from events | window 1h | group by resource.data.kind as kind | summarize count() as n"


def subscribe(site, poison=IDS):
    """With two shards, these names share one."""
    assert site.api("ops").put("innocent", IDS, sinks=["file"]).status == 201
    assert site.api("alice").put("poison", poison, sinks=["file"]).status == 201
    until_state(site, "alice", "poison", "live")
    listed = site.api("ops").ok("GET", "/v1/admin/subscriptions")["subscriptions"]
    assert len({each["shard"] for each in listed}) == 1


def check_the_rest_are_served(site, cause):
    site.send(change("after"))
    site.until(lambda: "after" in ids_sent(site, "innocent"))
    (notice,) = site.until(lambda: stops_sent(site, "poison"))
    assert (notice["code"], cause in notice["message"]) == ("internal_error", True)
    found = progress(site, "alice", "poison")
    assert (found["state"], found["reason"]) == ("stopped", notice["message"])
    assert any(cause in each for each in site.api("ops").ok("GET", "/v1/status")["warnings"])
    assert not sent(site, "innocent", "notice")
    assert "after" not in ids_sent(site, "poison")


@pytest.mark.parametrize("how", ["kill", "segfault", "memory"])
def test_one_that_kills_on_an_event_is_set_aside(serve, how):
    site = serve().start(**planted(f"event:{how}"))
    subscribe(site)
    send_and_die(site, change("before"), change("fatal"))
    assert deaths_until_set_aside(site, f"event:{how}", [0] * 3) == 1  # the second in all
    check_the_rest_are_served(site, "died twice at the same place while giving it an event")
    assert ids_sent(site, "innocent") == ["before", "fatal", "after"]
    assert "setting aside the subscription 'poison' of 'alice'" in site.services[0].log


def test_it_stays_aside_until_an_operator_starts_it(serve):
    site = serve().start()
    subscribe(site)
    assert site.services[0].stop() == 0
    assert deaths_until_set_aside(site, "compile:hang", [0] * 4) == 2
    check_the_rest_are_served(site, "while compiling it")
    site.restart()
    assert "set aside" in progress(site, "alice", "poison")["reason"]
    site.api("ops").ok("POST", "/v1/admin/subscriptions/start", {"name": "poison"})
    assert "reason" not in until_state(site, "alice", "poison", "live")
    site.send(change("again"))
    site.until(lambda: ids_sent(site, "poison") == ["again"])


@pytest.mark.parametrize(("how", "deaths"), [("kill", 2), ("raise", 0)])
def test_state_that_cannot_be_loaded_is_deleted_unread(serve, how, deaths):
    site = serve().start()
    subscribe(site, GROUPED)
    site.send(change("first", {"kind": "venom"}))
    site.until(lambda: progress(site, "alice", "poison")["stateEntries"])
    assert site.services[0].stop() == 0
    if deaths:
        assert deaths_until_set_aside(site, f"state:{how}", [0] * 4) == deaths
    else:
        site.start(**planted(f"state:{how}"))
    check_the_rest_are_served(site, "set aside" if deaths else "ZeroDivisionError")
    site.restart(**planted(f"state:{how}"))
    assert progress(site, "alice", "poison")["state"] == "stopped"


@pytest.mark.parametrize(("where", "query"), [("event", IDS), ("compile", IDS), ("snapshot", VIEW)])
def test_an_exception_stops_only_its_subscription(serve, where, query):
    site = serve().start(**planted(f"{where}:raise"))
    site.api("ops").put("innocent", IDS, sinks=["file"])
    site.api("alice").put("poison", query, sinks=["file"])
    site.send(change("fatal"))
    check_the_rest_are_served(site, "failed with ZeroDivisionError")
    assert "Traceback" in site.services[0].log


def test_one_that_kills_in_the_shared_index_is_found(serve):
    site = serve().start(**planted("index:kill"))
    subscribe(site)
    send_and_die(site, *(change(f"r{number}") for number in range(100)), change("fatal"))
    assert deaths_until_set_aside(site, "index:kill", [0] * 5) <= 3
    assert progress(site, "ops", "innocent")["state"] != "stopped"


def test_one_whose_row_cannot_be_stored_is_found(serve):
    site = serve().start(**planted("row:raise"))
    subscribe(site)
    send_and_die(site, change("fatal"))
    assert deaths_until_set_aside(site, "row:raise", [0] * 4) == 3
    check_the_rest_are_served(site, "while storing its deliveries")


def test_kills_from_outside_blame_nobody_and_a_clean_stop_is_not_suspect(serve):
    site = serve().start()
    busy = "from events | window 10m every 1m | group by resource.id | summarize count() as n"
    site.send(*(change(f"r{number}") for number in range(5000)))
    site.api("alice").put("busy", busy, start="earliest")
    for _ in range(4):
        site.services[0].kill()
        site.start()
        assert "did not stop cleanly" in site.services[0].log
    until_state(site, "alice", "busy", "live")
    site.restart()
    assert "did not stop cleanly" not in site.services[0].log
    assert site.services[0].stop() == 0
    assert not list(site.folder.glob("var-0/last-call-*"))


@pytest.mark.kafka
@pytest.mark.parametrize(
    ("data_dirs", "deaths"),
    [
        pytest.param([1, 0, 1, 0], 2, id="the shard moves between two workers"),
        pytest.param([1, 2, 3, 4, 5], 4, id="each worker has an empty data_dir"),
    ],
)
def test_workers_share_what_they_know_through_kafka(request, tmp_path, data_dirs, deaths):
    with ExitStack() as stack:
        site = site_maker(request, "worker", tmp_path, stack)().start(1, **planted("event:kill"))
        subscribe(site)
        send_and_die(site, change("before"), change("fatal"))
        assert deaths_until_set_aside(site, "event:kill", data_dirs) == deaths
        check_the_rest_are_served(site, "died twice at the same place")
        assert {"before", "fatal"} < set(ids_sent(site, "innocent"))
