"""Lookups and held rows through a running service: plans, streams, sinks, edits and restarts."""

from tests.support.api import asking
from tests.support.records import change

PLACED = """from resources | where resource.type = "host"
| lookup c where c.type = "k8s_cluster" and c.id = resource.data.on
| where c.data.load > $high | until c.data.load < 50 | project c.id as cluster"""


def load(percent):
    return change("c1", {"load": percent}, kind="k8s_cluster")


def test_a_pager_follows_held_rows_through_a_new_sink_an_edit_and_a_restart(make_site):
    site = make_site().start()
    alice = site.api("alice")

    def told():
        return [(each["kind"], each["key"]) for each in site.alerts()]

    alice.put("placed", PLACED, parameters={"high": 90})
    site.send(change("h2", {"on": "c1"}), change("h1", {"on": "c1"}), load(95), load(70))
    with alice.deliveries("placed") as stream:
        assert [each["key"] for each in stream.take(2)] == ["h1", "h2"]
    alice.put("placed", PLACED, parameters={"high": 90}, sinks=["file"])
    site.until(lambda: len(told()) == 2)

    alice.put("placed", PLACED, parameters={"high": 99}, sinks=["file"])
    site.send(change("h3", {"on": "c1"}), load(100))
    site.until(lambda: len(told()) == 3)
    site.restart()
    site.send(load(60), load(40))
    site.until(lambda: len(told()) == 6)
    assert told() == [(kind, host) for kind in ("enter", "leave") for host in ("h1", "h2", "h3")]


def test_a_plan_runs_as_its_text_does_and_a_stream_follows_the_clock(serve):
    site = serve().start()
    alice, text = site.api("alice"), PLACED.replace("$high", "90 and age(resource) > 1s")
    body = {"query": {"plan": alice.ok("POST", "/v1/explain", asking(text))["plan"]}}
    with alice.stream("POST", "/v1/subscribe", body) as stream:
        site.send(load(95), change("h1", {"on": "c1"}))
        assert [(each["kind"], each["row"]) for each in stream.take(1)] == [("enter", {"cluster": "c1"})]
    assert alice.ok("POST", "/v1/query", body)["rows"] == [{"cluster": "c1"}]
