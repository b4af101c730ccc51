"""Warnings on each route that takes or reports a query, and in the client and `tailwatch subscribe`."""

import json
import subprocess

import pytest

from tailwatch.client import Client, QueryWarning
from tailwatch.pipeline.basics.times import HOUR, format_time
from tailwatch.runtime.clock import wall_clock
from tests.api.conftest import KEYRING
from tests.support.api import asking
from tests.support.kessel import KesselServer
from tests.support.processes import TAILWATCH, environment
from tests.support.records import change

SLIP = 'from resources | where resource.data.staus = "FAILED"'
CONFIGURED = f"[subscriptions.filed]\nprincipal = 'alice'\nquery = '{SLIP}'\n"


def codes(answer):
    return [each["code"] for each in answer.get("warnings", [])]


def progress(api):
    return {each["name"]: codes(each) for each in api.ok("GET", "/v1/progress")["subscriptions"]}


def test_each_route_warns_until_the_data_has_the_path(make_site):
    site = make_site(more=CONFIGURED).start()
    alice = site.api("alice")
    site.send(change("h1", {"status": "READY"}), change("h2", {"staus": "FAILED"}, workspace="staging"))
    expected = {
        "code": "unknown_field",
        "message": "no resource that you can see has resource.data.staus; did you mean resource.data.status?",
        "span": {"line": 1, "column": 24, "length": 19},
    }
    explained = alice.ok("POST", "/v1/explain", asking(SLIP))
    for answer in (explained, alice.query(SLIP), alice.put("mine", SLIP).body):
        assert answer["warnings"] == [expected]
    (of_a_plan,) = alice.ok("POST", "/v1/explain", {"plan": explained["plan"]})["warnings"]
    assert "span" not in of_a_plan
    assert progress(alice) == {"filed": ["unknown_field"], "mine": ["unknown_field"]}
    assert "warnings" not in site.api("ops").ok("POST", "/v1/explain", asking(SLIP))

    site.send(change("h1", {"staus": "READY"}), change("h1", {}))
    assert alice.query(SLIP)["warnings"] == []
    assert "warnings" not in alice.put("mine", SLIP).body
    assert progress(alice) == {"filed": [], "mine": []}


def test_the_client_and_the_command_pass_them_on(serve):
    site = serve(more=CONFIGURED).start()
    site.send(change("h1", {"status": "READY"}))
    client = Client(site.urls, "alice-token")
    (warning,) = client.explain(SLIP).warnings
    assert client.put_subscription("mine", SLIP).warnings == next(client.pages(SLIP)).warnings == [warning]
    assert [each.warnings[0].message for each in client.progress()] == [warning.message] * 2
    with pytest.warns(QueryWarning, match="unknown_field"):
        assert list(client.query(SLIP)) == []
    for flags in (["--query", SLIP], ["--name", "mine", "--query", SLIP], ["--name", "filed"]):
        command = [TAILWATCH, "subscribe", "--url", site.urls[0], "--no-follow", *flags]
        variables = environment(TAILWATCH_TOKEN="alice-token")
        done = subprocess.run(command, env=variables, capture_output=True, text=True, check=True)
        assert done.stderr.count(f"warning: unknown_field: {warning.message}") == 1


def test_a_secret_parameter_is_neither_quoted_nor_hinted_at(serve):
    site = serve(more=KEYRING).start()
    alice = site.api("alice")
    site.send(change("h1", {"key": "HUNTER2"}))
    query = "from events | where resource.data.key = lower($key) or resource.type in $kinds"
    answer = alice.put("mine", query, secretParameters={"key": "Hunter2", "kinds": ["hunter3"]}).body
    assert codes(answer) == progress(alice)["mine"] == ["unknown_value"] * 2
    assert "hunter" not in json.dumps([answer, alice.ok("GET", "/v1/progress")]).lower()


def test_a_range_that_reaches_before_the_retained_log(serve):
    site = serve(more='[retention]\nlog = "2s"').start()
    alice, began = site.api("alice"), wall_clock()
    site.send(change("h1"))
    count = "| summarize count() as n"
    site.until(lambda: alice.query(f"from events {count}")["rows"] == [{"n": 0}])

    def streamed(query, **more):
        with alice.subscribe(query, **more) as stream:
            return codes(stream.until("caught_up")[1].data)

    old, new = (f"from events | where event.time >= {format_time(time)}" for time in (began, began + HOUR))
    for query in (f"from events {count}", f"{old} {count}"):
        assert codes(alice.query(query)) == ["beyond_retention"]
    assert streamed(old) == codes(alice.put("old", "from events", start=format_time(began)).body)
    assert streamed(old) == ["beyond_retention"]
    for query in (f"{new} {count}", "from resources", "from insights"):
        assert codes(alice.query(query)) == []
    assert streamed("from events") == streamed(new) == streamed(old, start="now") == []


def test_nothing_is_said_of_retention_before_it_has_removed_anything(serve):
    site = serve().start()
    site.send(change("h1"))
    assert codes(site.api("alice").query("from events | where event.time > 2001-01-01T00:00:00Z")) == []


def test_a_type_for_which_kessel_has_no_permission(serve):
    query = 'from events | where resource.type in ["host", "k8s_cluster"]'
    with KesselServer() as kessel:
        kessel.grant("alice", "prod")
        filed = f"[subscriptions.filed]\nprincipal = 'alice'\nquery = '{query}'\n"
        site = serve(more=f'{filed}[kessel]\naddress = "{kessel.address}"\nplaintext = true')
        site.set_grants(alice="", bob=None)
        alice = site.start().api("alice")
        assert codes(alice.query(query)) == ["unmapped_type"]
        site.send(change("h1"), change("c1", kind="k8s_cluster"))
        (warning,) = alice.query(query)["warnings"]
        assert warning["code"] == "unmapped_type" and '"k8s_cluster"' in warning["message"]
        assert progress(alice) == {"filed": ["unmapped_type"]}
        with alice.subscribe(query) as stream:
            assert stream.until("caught_up")[1].data["warnings"] == [warning]
        assert codes(site.api("ops").query(query)) == []
    checked = subprocess.run([TAILWATCH, "check", "--config", site.config], capture_output=True, check=True)
    assert b"warning: unmapped_type: subscription filed" in checked.stderr
