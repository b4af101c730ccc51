"""Whatever happens to a rule, its sinks end up holding what its view holds, and no true alert is resolved."""

import shutil
import threading
import time

import pytest

from tailwatch.runtime.clock import wall_clock
from tests.sinks.rules import FAILED, failed, ready, rule
from tests.support.processes import tailwatch
from tests.support.records import change

QUICK = 'max_backoff = "50ms"\n'
BOTH = 'grants = [{ workspace = "prod" }, { workspace = "staging" }]'
PROD = 'grants = [{ workspace = "prod" }]'
STAGING = 'grants = [{ workspace = "staging" }]'
FULL = "from resources | where resource.data.used > {} | project resource.id as id"
BY_STATUS = "from resources | group by resource.data.status as status | summarize count() as n"


def told(receiver):
    return [(each["alert"]["status"], each.get("key")) for each in receiver.taken()]


def until_told(site, receiver, *expected):
    site.until(lambda: len(receiver.taken()) >= len(expected))
    assert told(receiver) == list(expected)


def progress(site):
    (described,) = site.api("alice").ok("GET", "/v1/progress")["subscriptions"]
    return described


def until_live(site, deliveries):
    site.until(lambda: (progress(site)["state"], progress(site)["deliveries"]) == ("live", deliveries))


def change_grants(site, grants):
    times = site.services[0].log.count("reloaded the policy") + 1
    site.set_grants(alice=grants)
    site.until_logged("reloaded the policy", times)


@pytest.mark.parametrize("start", ["now", "earliest"])
def test_an_edit_keeps_what_is_still_true_and_sends_the_difference(make_site, receiver, start):
    site = make_site(more=receiver.webhook("hook")).start(1)
    alice = site.api("alice")
    alice.put("disk", FULL.format(90), sinks=["hook"], start=start)
    site.send(change("a", {"used": 93}), change("a", {"used": 97}), change("b", {"used": 92}))
    until_told(site, receiver, ("firing", "a"), ("firing", "b"))

    alice.put("disk", FULL.format(95), sinks=["hook"], start=start)
    until_told(site, receiver, ("firing", "a"), ("firing", "b"), ("resolved", "b"))
    site.send(change("a", {"used": 10}))

    until_told(site, receiver, ("firing", "a"), ("firing", "b"), ("resolved", "b"), ("resolved", "a"))
    fired, ended = (receiver.taken()[at]["alert"] for at in (0, -1))
    assert (ended["key"], ended["since"]) == (fired["key"], fired["since"])


def test_edits_during_an_outage_arrive_in_order(serve, receiver):
    site = serve(more=receiver.webhook("hook", QUICK)).start()
    receiver.answer = lambda _: 503
    site.send(change("a", {"used": 97}), change("b", {"used": 92}))
    for threshold, rows in ((90, 2), (95, 1), (96, 1)):
        site.api("alice").put("disk", FULL.format(threshold), sinks=["hook"])
        until_live(site, rows)

    receiver.answer = lambda _: 200

    until_told(site, receiver, ("firing", "a"), ("firing", "b"), ("resolved", "b"))


def test_a_new_rule_pages_for_what_is_already_wrong(serve, receiver):
    site = serve(more=receiver.webhook("hook")).start()
    too_few = 'from resources | where resource.type = "gateway" | summarize count() as n | where n < 2'

    site.api("alice").put("gateways", too_few, sinks=["hook"])

    until_told(site, receiver, ("firing", []))


@pytest.mark.parametrize(
    ("query", "key"),
    [(FAILED, "a"), (FAILED.replace("| project", "| for 1ms | project"), "a"), (BY_STATUS, ["FAILED"])],
)
@pytest.mark.parametrize("before", [{"sinks": []}, {"sinks": ["hook"], "alert": {"snapshot": False}}])
def test_a_new_sink_or_a_ticked_snapshot_pages_for_the_rows_that_are_there(
    serve, receiver, query, key, before
):
    site = serve(more=receiver.webhook("hook")).start()
    site.send(failed("a"))
    site.until(lambda: site.api("alice").query(query)["rows"])
    site.api("alice").put("down", query, **before)
    until_live(site, 1)
    site.until(lambda: not any(each["backlog"] for each in progress(site)["sinks"]))
    assert receiver.requests == []

    site.api("alice").put("down", query, sinks=["hook"])
    until_told(site, receiver, ("firing", key))
    site.send(change("a", operation="deleted"))

    until_told(site, receiver, ("firing", key), ("resolved", key))


def test_an_edit_to_a_rule_with_for_resolves_nothing(serve, receiver):
    held = FAILED.replace("| project", "| for {} | project")
    site = serve(more=receiver.webhook("hook")).start()
    site.api("alice").put("down", held.format("1s"), sinks=["hook"])
    site.send(failed("a"))
    until_told(site, receiver, ("firing", "a"))

    site.api("alice").put("down", held.format("999ms"), sinks=["hook"])
    site.send(failed("b"))

    until_told(site, receiver, ("firing", "a"), ("firing", "b"))


def test_an_open_alert_outlasts_an_edit_where_the_log_is_too_short_to_confirm_it(serve, receiver):
    held = FAILED.replace("| project", "| for {} | project")
    site = serve(more=receiver.webhook("hook") + '[retention]\nlog = "2s"').start()
    site.api("alice").put("down", held.format("1ms"), sinks=["hook"])
    site.send(failed("a"), failed("b"))
    site.until(lambda: not site.api("alice").query("from events")["rows"])

    site.api("alice").put("down", held.format("1h"), sinks=["hook"])
    site.send(ready("b"))

    until_told(site, receiver, ("firing", "a"), ("firing", "b"), ("resolved", "b"))
    assert progress(site)["sinks"][0]["firing"] == 1


def test_an_edit_during_a_silence_loses_no_page(serve, receiver):
    silence = "from events | match a: true then not {} within 2s grace 0s | project a.resource.id as id"
    site = serve(more=receiver.webhook("hook")).start()
    site.api("alice").put("quiet", silence.format("true"), sinks=["hook"])
    site.send(change("a"))

    site.api("alice").put("quiet", silence.format("resource.id is not null"), sinks=["hook"])

    site.until(receiver.taken)
    assert [each["row"] for each in receiver.taken()] == [{"id": "a"}]


@pytest.mark.parametrize(
    "query",
    [
        BY_STATUS,
        "from events | window 1s grace 1s | summarize count() as n",
        "from events | match a: true then not true within 1ms grace 1s | project 1 as n",
        "from resources | sort by resource.id | limit 5 | project 1 as n",
    ],
)
def test_a_page_survives_the_loss_of_a_workspace_that_it_does_not_rest_on(serve, receiver, query):
    site = serve(more=receiver.webhook("hook", QUICK) + rule("down", query, ["hook"]))
    site.set_grants(alice=BOTH)
    receiver.answer = lambda _: 503
    site.start().send(failed("a"))
    site.until(lambda: receiver.requests)

    change_grants(site, PROD)
    receiver.answer = lambda _: 200

    site.until(receiver.taken)
    assert [(each.get("row") or each["rows"][0])["n"] for each in receiver.taken()] == [1]


def test_an_aggregate_that_rests_on_a_lost_workspace_is_sent_as_it_now_is(serve, receiver):
    site = serve(more=receiver.webhook("hook", QUICK) + rule("down", BY_STATUS, ["hook"]))
    site.set_grants(alice=BOTH)
    receiver.answer = lambda _: 503
    site.start().send(failed("a"), failed("b", workspace="staging"), ready("c", workspace="staging"))
    until_live(site, 3)

    change_grants(site, PROD)
    receiver.answer = lambda _: 200
    site.send(failed("d"))

    site.until(lambda: receiver.taken() and not progress(site)["sinks"][0]["backlog"])
    assert {each["row"]["status"] for each in receiver.taken()} == {"FAILED"}
    site.until(lambda: receiver.taken()[-1]["row"]["n"] == 2)


def test_a_change_of_grants_pages_nobody_but_a_rule_that_stops_does(serve, receiver):
    rules = rule("down", FAILED, ["hook", "file"], 'alert.severity = "critical"') + rule(
        "off", BY_STATUS, ["hook"], "paused = true"
    )
    site = serve(more=receiver.webhook("hook") + rules + "[limits]\nstate_entries = 2").start()

    change_grants(site, BOTH)
    site.until(site.alerts)
    site.send(*(change(name, {"status": name}) for name in "abc"))

    site.until(receiver.taken)
    assert [(each["subscription"], each["code"]) for each in receiver.taken()] == [("off", "resource_limit")]
    assert [(each["code"], "alert" in each) for each in site.alerts()] == [("grants_changed", False)]


def test_a_revoked_row_that_a_sink_was_never_sent_is_never_mentioned(serve, receiver):
    site = serve(more=receiver.webhook("hook")).start()
    site.send(failed("SECRET"))
    site.api("alice").put("down", FAILED, sinks=["hook", "file"], alert={"snapshot": False})
    until_live(site, 1)

    change_grants(site, STAGING)
    site.send(failed("last", workspace="staging"))

    until_told(site, receiver, ("firing", "last"))
    site.until(lambda: site.alerts() and site.alerts()[-1].get("key") == "last")
    assert "SECRET" not in str(site.alerts())


def test_a_revoked_row_that_may_have_arrived_is_resolved_by_its_key_alone(serve, receiver):
    site = serve(
        more=receiver.webhook("hook", QUICK + 'timeout = "100ms"') + rule("down", FAILED, ["hook"])
    ).start()
    receiver.answer = lambda body: time.sleep(0.5 if b'"kind":"enter"' in body else 0) or 200
    site.send(failed("a", 7))
    site.until_logged("no answer within")

    change_grants(site, STAGING)

    site.until(lambda: ("resolved", "a") in told(receiver))
    (leave,) = (each for each in receiver.taken() if each["kind"] == "leave")
    assert "row" not in leave and leave["alert"]["description"] == ""


@pytest.mark.parametrize("status", [400, 500])
def test_what_was_parked_is_put_right_once_the_sink_works(serve, receiver, status):
    sink = receiver.webhook("hook", QUICK + 'retry_for = "100ms"')
    site = serve(more=sink + rule("down", FAILED, ["hook"])).start()
    site.send(failed("over"))
    until_told(site, receiver, ("firing", "over"))
    receiver.answer = lambda _: status
    site.send(ready("over"), failed("brief"), ready("brief"), failed("open", 1), failed("open", 2))
    site.until(lambda: site.api("alice").ok("GET", "/v1/parked")["total"] == 5)

    site.restart()
    receiver.answer = lambda _: 200

    site.until(lambda: site.api("alice").ok("GET", "/v1/parked")["total"] == 2)
    assert sorted(told(receiver)[1:]) == [("firing", "open"), ("resolved", "brief"), ("resolved", "over")]
    assert site.api("alice").ok("POST", "/v1/parked/resend", {})["count"] == 2
    site.send(failed("last"))
    site.until(lambda: told(receiver)[-1] == ("firing", "last"))
    assert ("firing", "brief") not in told(receiver)
    assert {each["row"]["n"] for each in receiver.taken() if each["key"] == "open"} == {2}


def lose_all_since_a_backup(site, receiver):
    """The backup has `a` firing. The receiver has since been told of its end, and of `lost`."""
    site.send(failed("a"))
    until_told(site, receiver, ("firing", "a"))
    assert site.services[0].stop() == 0

    def command(word):
        done = tailwatch(
            word, "--config", site.config, site.folder / "backup.tar", TAILWATCH_DATA_DIR="var-0"
        )
        assert done.returncode == 0, done.stderr

    command("backup")
    site.start().send(ready("a"), failed("lost"))
    until_told(site, receiver, ("firing", "a"), ("resolved", "a"), ("firing", "lost"))
    assert site.services[0].stop() == 0
    shutil.rmtree(site.folder / "var-0")
    command("restore")


def test_after_a_restore_what_is_firing_is_sent_again_and_named(serve, receiver):
    site = serve(more=receiver.webhook("hook") + rule("down", FAILED, ["hook"])).start()
    lose_all_since_a_backup(site, receiver)
    site.start()

    site.until(lambda: len(receiver.taken()) == 5)
    first, *_, again, notice = receiver.taken()
    assert again["alert"] == first["alert"] | {"eventIds": []}
    assert (notice["code"], notice["rows"]) == ("restored", [{"alertKey": first["alert"]["key"], "key": "a"}])


def test_the_notice_of_a_restore_outlasts_parking_and_its_rule(serve, receiver):
    sink = receiver.webhook("hook", QUICK)
    site = serve(more=sink + rule("down", FAILED, ["hook"])).start()
    lose_all_since_a_backup(site, receiver)
    site.configure(sink)
    receiver.answer = lambda _: 400
    site.start().until(lambda: any(b'"restored"' in each.body for each in receiver.requests))

    receiver.answer = lambda _: 200

    (notice,) = site.until(lambda: [each for each in receiver.taken() if each["kind"] == "notice"])
    assert (notice["code"], notice["rows"]) == ("restored", [])


def test_an_alert_that_a_crash_and_retention_have_wiped_from_the_ledger_is_closed(serve, receiver):
    more = receiver.webhook("hook") + rule("down", FAILED, ["hook"])
    site, arrived, killed = serve(more=more).start(), threading.Event(), threading.Event()
    receiver.answer = lambda _: arrived.set() or (killed.wait() and 200)
    site.send(failed("a"), ready("a"))
    site.until(arrived.is_set)
    site.services[0].kill()
    killed.set()
    site.configure(more + '[retention]\ndeliveries_bytes = "1B"')

    site.start()

    site.until(lambda: receiver.taken() and receiver.taken()[-1].get("rows") == [])


def test_the_end_of_an_alert_that_was_parked_outlasts_a_return_that_is_withheld(serve, receiver):
    site = serve(more=receiver.webhook("hook", QUICK) + rule("down", FAILED, ["hook"])).start()
    site.send(failed("a"))
    until_told(site, receiver, ("firing", "a"))
    receiver.answer = lambda body: 400 if b'"kind":"leave"' in body else 503
    site.send(ready("a"))
    site.until(lambda: site.api("alice").ok("GET", "/v1/parked")["total"])
    site.api("alice").ok("PUT", "/v1/subscriptions/down/pause", {})
    site.send(failed("a"))
    site.until(lambda: progress(site)["sinks"][0]["firing"])
    site.api("alice").ok("DELETE", "/v1/subscriptions/down/pause")
    site.until(lambda: any(each.status == 503 for each in receiver.requests))

    change_grants(site, STAGING)
    site.until(lambda: not progress(site)["sinks"][0]["firing"])
    receiver.answer = lambda _: 200

    until_told(site, receiver, ("firing", "a"), ("resolved", "a"))


def test_a_window_that_retention_has_cut_short_reaches_a_stream_but_no_pager(serve, receiver):
    site = serve(more=receiver.webhook("hook") + '[retention]\nlog = "2s"').start()
    site.send(change("gone"))
    site.until(lambda: not site.api("alice").query("from events")["rows"])
    windows = "from events | window 1h every 3s grace 0s | summarize count() as n"
    site.api("alice").put("few", windows, sinks=["hook", "file"])

    site.send(change("kept", time=wall_clock()))

    site.until(lambda: site.alerts() and not any(each["backlog"] for each in progress(site)["sinks"]))
    assert site.alerts()[0]["partial"] and receiver.requests == []


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_withheld_change_never_follows_a_later_one_that_has_arrived(serve, receiver, is_killed):
    site = serve(more=receiver.webhook("hook", QUICK) + rule("down", FAILED, ["hook"])).start()
    site.send(failed("a", 1))
    until_told(site, receiver, ("firing", "a"))
    receiver.answer = lambda _: 503
    site.send(failed("a", 2))
    change_grants(site, STAGING)
    until_live(site, 4)
    arrived, answered = threading.Event(), threading.Event()

    def take_without_answering(body):
        if b'"kind":"leave"' not in body:
            return 503
        arrived.set()
        answered.wait()
        return 503

    receiver.answer = take_without_answering
    site.until(arrived.is_set)
    site.send(ready("a"))
    if is_killed:
        site.services[0].kill()
        site.set_grants(alice=BOTH)
    else:
        change_grants(site, BOTH)
    receiver.answer = lambda _: 200
    answered.set()
    (site.start() if is_killed else site).send(failed("last"))

    until_told(site, receiver, ("firing", "a"), ("resolved", "a"), ("firing", "last"))


def test_an_alert_is_not_resolved_if_its_wait_ends_before_the_sink_has_read_that(serve, receiver):
    held, short_log = FAILED.replace("| project", "| for {} | project"), '[retention]\nlog = "2s"'
    site = serve(more=receiver.webhook("hook") + short_log).start()
    site.api("alice").put("down", held.format("1ms"), sinks=["hook"])
    site.send(failed("a"))
    site.until(lambda: not site.api("alice").query("from events")["rows"])
    site.api("alice").put("down", held.format("7s"), sinks=["hook"])
    time.sleep(1.5)  # so that the sweep passes over the alert once
    site.configure(receiver.webhook("hook", "paused = true") + short_log)
    until_live(site, 1)

    site.configure(receiver.webhook("hook") + short_log)

    site.until(lambda: not progress(site)["sinks"][0]["backlog"])
    assert told(receiver) == [("firing", "a")]
