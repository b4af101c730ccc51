"""An operator lists, stops, starts and deletes anyone's subscriptions, with the service up or down."""

import pytest

from tailwatch.client import ApiError, Client
from tests.isolation.dying import (
    IDS,
    STRIKE,
    ids_sent,
    planted,
    progress,
    send_and_die,
    sent,
    stops_sent,
    until_state,
)
from tests.support.processes import json_lines, tailwatch
from tests.support.records import change

VIEW = 'from resources | where resource.id = "open" | project resource.id as id'
GROUPED = "from events | window 1h | group by resource.id | summarize count() as n"
RULE = f'[subscriptions.rule]\nprincipal = "ops"\nquery = "{IDS}"\nsinks = ["file"]\n'


def offline(site, *arguments, status=0):
    done = tailwatch("subscriptions", *arguments, "--config", site.config, TAILWATCH_DATA_DIR="var-0")
    assert done.returncode == status, done.stderr
    return done


def refusal(call, *arguments):
    with pytest.raises(ApiError) as caught:
        call(*arguments)
    return caught.value.code


def test_through_the_api(make_site):
    site = make_site(more=RULE).start()
    admin, alice = Client(site.urls, "ops-token").admin, site.api("alice")
    alice.put("view", VIEW, sinks=["file"])
    alice.put("large", GROUPED)
    site.api("bob").put("view", VIEW)
    site.send(change("open"), change("other"))
    site.until(lambda: sent(site, "view", "enter") and admin.list_subscriptions()[0].state_entries >= 2)
    listed = admin.list_subscriptions()
    assert [(each.name, each.principal, each.origin, each.state) for each in listed] == [
        ("large", "alice", "api", "live"),
        ("view", "alice", "api", "live"),
        ("view", "bob", "api", "live"),
        ("rule", "ops", "configuration", "live"),
    ]
    assert listed[0].state_bytes > 0
    assert refusal(Client(site.urls, "alice-token").admin.stop, "view", "alice") == "permission_denied"
    assert refusal(admin.stop, "view") == "invalid_parameter"
    assert refusal(admin.stop, "view", "ops") == "not_found"
    assert refusal(admin.delete, "rule") == "permission_denied"

    assert admin.stop("view", "alice", "too costly").state == "stopped"
    why = "an operator has stopped the subscription: too costly"
    assert until_state(site, "alice", "view", "stopped")["reason"] == why
    site.until(lambda: sent(site, "view", "leave") and sent(site, "view", "notice"))
    assert progress(site, "bob", "view")["state"] == "live"
    alice.put("view", VIEW, sinks=["file"])  # which changes nothing
    assert progress(site, "alice", "view")["state"] == "stopped"
    alice.put("view", VIEW.replace("open", "other"), sinks=["file"])
    until_state(site, "alice", "view", "live")

    for url in site.urls:  # one of them has to ask the other whether it has stopped
        assert Client(url, "ops-token").admin.start("large").state_entries >= 2
    admin.stop("rule")
    until_state(site, "ops", "rule", "stopped")
    assert not any("rule" in each for each in site.api("ops").ok("GET", "/v1/status")["problems"])
    admin.start("rule")
    until_state(site, "ops", "rule", "live")
    done = tailwatch("subscriptions", "delete", "large", "--url", site.urls[0], "--token", "ops-token")
    assert (done.returncode, done.stdout) == (0, b"large is deleted\n")
    assert alice.request("GET", "/v1/subscriptions/large").status == 404
    (audited,) = [
        each for each in site.audit() if each["operation"] == "admin.delete" and each["status"] < 300
    ]
    assert (audited["actor"], audited["subscription"], audited["owner"]) == ("ops", "large", "alice")


@pytest.mark.parametrize(
    ("make_site", "action"),
    [
        ("serve", "stop"),
        ("serve", "delete"),
        ("serve", "remove the principal"),
        pytest.param("worker", "stop", marks=pytest.mark.kafka),
    ],
    indirect=["make_site"],
)
def test_with_the_service_down_it_applies_before_the_shard_gets_there(make_site, action):
    """The fatal event is in the log before the command, and the subscription has yet to be given it."""
    site = make_site(more=RULE).start(1, **planted("event:kill"))
    site.api("alice").put("poison", IDS, sinks=["file"])
    until_state(site, "alice", "poison", "live")
    site.send(change("before"))
    site.until(lambda: ids_sent(site, "poison"))
    if site.command == "serve":
        assert b"ask it with --url" in offline(site, "list", status=2).stderr
    send_and_die(site, change("fatal"))

    if action == "remove the principal":
        site.set_grants(alice=None)
    else:
        (found,) = json_lines(offline(site, "list", "--principal", "alice").stdout)
        assert (found["name"], found["state"], found["lagEntries"] > 0) == ("poison", "live", True)
        offline(site, action, "poison", "--reason", "it kills")
        assert [each["owner"] for each in site.audit() if each["operation"] == f"admin.{action}"] == ["alice"]
    site.start(1, **planted("event:kill"))
    site.send(change("after"))
    site.until(lambda: {"fatal", "after"} < set(ids_sent(site, "rule")))
    (notice,) = site.until(lambda: stops_sent(site, "poison"))
    assert notice["message"].endswith("no longer in the policy" if "principal" in action else ": it kills")
    assert STRIKE not in site.services[0].log

    if action == "stop":
        assert site.services[0].stop() == 0
        offline(site, "start", "poison")
        site.start(1)
    elif action == "remove the principal":
        site.set_grants()
        site.until_logged("reloaded the policy")
    if action != "delete":
        until_state(site, "alice", "poison", "live")
