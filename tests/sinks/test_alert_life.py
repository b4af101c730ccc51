"""History, throttles and pauses. Whoever was told of firing is told of resolved."""

import pytest

from tests.sinks.rules import FAILED, IDS, failed, ready, rule
from tests.support.processes import tailwatch

HOURLY = 'alert.throttle = { messages = 2, per = "1h" }'


def told(receiver):
    return [(each["kind"], each.get("key"), each["alert"]["heldBack"]) for each in receiver.taken()]


def until_told(site, receiver, *expected):
    site.until(lambda: len(receiver.taken()) >= len(expected))
    assert told(receiver) == list(expected)


@pytest.mark.parametrize(
    ("asking", "history"),
    [
        ("alert.snapshot = false", []),
        ("", [("enter", "old"), ("leave", "old")]),
        ('start = "earliest"', [("enter", "gone"), ("leave", "gone"), ("enter", "old"), ("leave", "old")]),
    ],
)
def test_what_is_wrong_now_pages_and_history_only_if_asked(serve, receiver, asking, history):
    """ElastAlert 2486: enabling a rule again paged for all of history."""
    site = serve(more=receiver.webhook("hook")).start()
    site.send(failed("gone"), ready("gone"), failed("old"))
    site.configure(receiver.webhook("hook") + rule("down", FAILED, ["hook", "file"], asking))
    site.until(lambda: site.api("alice").request("GET", "/v1/subscriptions/down").status == 200)

    site.send(ready("old"), failed("new"))

    until_told(site, receiver, *((*each, 0) for each in history), ("enter", "new", 0))
    site.until(lambda: site.alerts() and site.alerts()[-1]["key"] == "new")
    assert [(each["kind"], each["key"]) for each in site.alerts()[:-1]] == (history or [("leave", "old")])


def test_a_throttle_swallows_no_resolve(serve, receiver):
    """Alertmanager 3664: muting swallowed the resolve."""
    site = serve(more=receiver.webhook("hook") + rule("down", FAILED, ["hook"], HOURLY)).start()

    site.send(*map(failed, "abcd"), ready("c"), ready("a"))
    until_told(site, receiver, ("enter", "a", 0), ("enter", "b", 0), ("leave", "a", 3))
    site.restart().send(failed("e"), ready("d"), ready("b"))

    until_told(site, receiver, ("enter", "a", 0), ("enter", "b", 0), ("leave", "a", 3), ("leave", "b", 2))


def test_what_still_fires_is_sent_when_the_throttle_allows(serve, receiver):
    sink = receiver.webhook("hook", 'throttle.per = "1s"')
    site = serve(more=sink + rule("down", FAILED, ["hook", "file"])).start()

    site.send(*map(failed, "abcd"), ready("c"), failed("d", 7))

    until_told(site, receiver, ("enter", "a", 0), ("enter", "b", 4), ("update", "d", 0))
    assert receiver.taken()[-1]["row"]["n"] == 7
    assert len(site.alerts()) == 6


def test_a_pause_holds_back_and_counts_but_lets_resolves_through(make_site, receiver):
    rules = rule("down", FAILED, ["hook"], 'start = "earliest"')
    site = make_site(more=receiver.webhook("hook") + rules).start(1)

    def command(*words):
        return tailwatch(*words, "down", "--url", site.urls[0], "--token", "alice-token").stdout.decode()

    site.send(failed("a"))
    assert command("pause", "--for", "2h").startswith("down is paused until 20")
    site.configure(receiver.webhook("hook") + rules + 'alert.severity = "critical"')
    site.until(lambda: site.api("alice").ok("GET", "/v1/subscriptions/down")["alert"])
    site.send(failed("b"), failed("c"), ready("b"), ready("a"))
    until_told(site, receiver, ("enter", "a", 0), ("leave", "a", 3))
    assert site.api("bob").request("DELETE", "/v1/subscriptions/down/pause").error == (404, "not_found")

    assert command("unpause") == "down is not paused\n"
    until_told(site, receiver, ("enter", "a", 0), ("leave", "a", 3), ("enter", "c", 0))


def test_rows_that_are_held_back_are_counted_in_the_next_message(serve, receiver):
    site = serve(more=receiver.webhook("hook") + rule("hosts", IDS, ["hook"], "paused = true")).start()
    site.send(*map(failed, "abc"))
    assert site.api("alice").request("DELETE", "/v1/subscriptions/hosts/pause").status == 409

    site.configure(receiver.webhook("hook") + rule("hosts", IDS, ["hook"]))
    site.until(lambda: not site.api("alice").ok("GET", "/v1/subscriptions/hosts")["paused"])
    site.send(failed("d"))

    until_told(site, receiver, ("row", None, 3))


def test_what_was_held_back_does_not_outlast_a_revocation(serve, receiver):
    site = serve(more=receiver.webhook("hook") + rule("down", FAILED, ["hook"])).start()
    site.api("alice").ok("PUT", "/v1/subscriptions/down/pause", {})
    site.send(failed("hidden", workspace="prod"), failed("kept", workspace="prod-eu"))

    site.set_grants(alice='grants = [{ workspace = "prod-eu" }]')
    site.until_logged("reloaded the policy")
    site.api("alice").ok("DELETE", "/v1/subscriptions/down/pause")

    site.until(lambda: "kept" in [each.get("key") for each in receiver.taken()])
    assert not any(b"hidden" in request.body for request in receiver.requests)


@pytest.mark.parametrize("end", ["removed", "changed", "sink taken away", "stopped"])
def test_alerts_are_resolved_when_their_subscription_ends(serve, receiver, end):
    site = serve(more=receiver.webhook("hook") + "[limits]\nstate_entries = 6").start()
    alice = site.api("alice")
    query = "from resources | group by resource.id as id | summarize count() as n"
    assert alice.put("down", query, sinks=["hook"], alert={"summary": "{id} is there"}).status == 201
    site.send(failed("a"))
    until_told(site, receiver, ("enter", ["a"], 0))

    if end == "removed":
        alice.ok("DELETE", "/v1/subscriptions/down")
    elif end == "changed":
        alice.put("down", "from resources | where false", sinks=["hook"])
    elif end == "sink taken away":
        alice.put("down", query)
    else:
        site.send(*map(failed, "bcdefghij"))

    def keys(status):
        return {each["alert"]["key"] for each in receiver.taken() if each["alert"]["status"] == status}

    site.until(lambda: keys("firing") == keys("resolved"))
    (last,) = (each for each in receiver.taken() if each["kind"] == "leave" and each["key"] == ["a"])
    assert (last["code"], last["alert"]["summary"]) == ("ended", "a is there")


def test_a_subscriber_describes_its_alert_but_never_gives_an_address(serve, receiver):
    alice = serve(more=receiver.webhook("hook")).start().api("alice")
    alert = {"severity": "info", "labels": {"n": "{n}"}, "throttle": {"messages": 3, "per": "5m"}}

    described = alice.put("down", FAILED, sinks=["hook"], alert=alert).body["alert"]

    assert described.items() >= alert.items()
    assert alice.put("down", FAILED, alert=described).status == 200
    for wrong, cause in [
        ({"summary": "{idd}"}, "did you mean id?"),
        ({"url": receiver.url}, "unknown key alert.url"),
        ({"runbook": "javascript:alert(1)"}, "write a URL"),
        ({"labels": {"principal": "ops"}}, "reserved"),
    ]:
        answer = alice.put("down", FAILED, alert=wrong)
        assert answer.error == (400, "invalid_parameter") and cause in answer.body["error"]["message"]
    assert alice.put("down", FAILED, sinks=[receiver.url]).error == (403, "permission_denied")


def test_a_sink_is_told_the_difference_when_retention_takes_what_it_never_got(serve, receiver):
    rest = rule("down", FAILED, ["hook"]) + '[retention]\nlog = "10m"\ndeliveries = "3s"'
    site = serve(more=receiver.webhook("hook") + rest).start()
    site.send(failed("a"), failed("same"))
    until_told(site, receiver, ("enter", "a", 0), ("enter", "same", 0))
    site.configure(receiver.webhook("hook", "paused = true") + rest)
    site.until_logged("reloaded the configuration")

    def has_expired():
        with site.api("alice").deliveries("down") as stream:
            return next(iter(stream)).name == "caught_up"

    site.send(ready("a"), failed("b"))
    site.until(has_expired)
    site.configure(receiver.webhook("hook") + rest)

    until_told(site, receiver, ("enter", "a", 0), ("enter", "same", 0), ("enter", "b", 0), ("leave", "a", 0))
    site.until_logged("never got deliveries 3 to 4")
