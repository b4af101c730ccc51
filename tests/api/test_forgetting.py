"""A forgotten insight's text leaves all that subscriptions have made from it. Other insights keep theirs."""

import json
import shutil

from tests.api.test_insights import SETTINGS, propose, started

SECRET = "Zq8kVx3wYt7uJp2mNb5cRd9fLh4gSe6a"
QUERIES = {
    "whole": "from insights",
    "lowered": "from insights | project lower(insight.statement) as text, insight.kind as kind",
    "ranking": "from insights | where insight.revision = 1 | sort by insight.statement | limit 5"
    " | project insight.statement as text",
    "long ranking": "from insights | where insight.revision = 1 | sort by insight.statement | limit 5"
    f' | project insight.statement as text, "{"x" * 3000}" as padding',
    "window": "from insights | window 1s grace 1s | group by insight.statement as text"
    " | summarize count() as n",
    "kept values": "from insights | window 1s grace 0s | summarize last(string(insight)) as whole,"
    ' collect(concat(upper(insight.statement), "!"), 5) as texts',
    "lagged": "from insights | window 1s grace 0s | summarize max(insight.statement) as text"
    " | where lag(text, 1s) is not null | project lag(text, 1s) as before",
    "open lag": "from insights | window 1s grace 0s | summarize collect(insight.statement, 5) as texts"
    " | project lag(texts, 1h) as before",
    "open window": "from insights | window 31d | summarize max(insight.statement) as text",
    "match": "from insights | match partition by insight.namespace a: true then b: true within 1h",
    "open attempt": "from insights | match a: true then not false within 1h"
    " | project a.insight.statement as text",
}


def has_secret(found):
    return SECRET.lower() in json.dumps(found).lower()


def stored(api):
    found = {}
    for name in QUERIES:
        with api.deliveries(name.replace(" ", "-")) as stream:
            found[name] = stream.replay()
    return found


def test_forgetting_reaches_stored_deliveries_rankings_and_state(make_site):
    site = started(make_site(more=SETTINGS))
    alice = site.api("alice")
    for name, query in QUERIES.items():
        assert alice.put(name.replace(" ", "-"), query).status == 201
    gone = propose(alice, "gone", statement=SECRET)
    propose(alice, "kept", statement="Kept")
    site.until(lambda: len((found := stored(alice))["window"]) == 2 and found["lagged"])
    assert all(has_secret(found) for name, found in stored(alice).items() if not name.startswith("open"))

    with alice.subscribe(QUERIES["ranking"]) as live:
        assert has_secret(live.replay())
        alice.ok("DELETE", f"/v1/insights/{gone}")
        site.send()
        assert not has_secret(stored(alice))
        propose(alice, "later", statement="Later")
        assert [each["rows"] for each in live.take(2)][-1] == [
            {"text": "Kept"},
            {"text": "Later"},
            {"text": None},
        ]

    if site.command == "serve":
        site.until(lambda: SECRET.lower().encode() not in site.everything_stored().lower())
        site.restart()
    else:
        site.until(lambda: not holds_secret_in_kafka(site))
        assert [service.stop() for service in site.services] == [0, 0]
        shutil.rmtree(site.folder / "var-1")
        site.start()
    found = stored(site.api("alice", 1))
    assert not has_secret(found)
    assert [each["row"]["text"] for each in found["lowered"]] == [None, "kept", None, "later"]
    assert [each["row"]["insight"]["statement"] for each in found["whole"]] == [None, "Kept", None, "Later"]
    assert [found["match"][0]["row"][step]["insight"]["statement"] for step in "ab"] == [None, "Kept"]
    assert "Kept" in [each["row"]["text"] for each in found["window"]]
    assert found["ranking"][1]["rows"] == [{"text": "Kept"}, {"text": None}]
    assert [row["text"] for row in found["long ranking"][1]["rows"]] == ["Kept", None]


def holds_secret_in_kafka(site):
    """Compaction keeps only the last value of each key."""
    latest = {
        (each.partition, each.key): each.value for each in site.topics.read(f"{site.prefix}.state-changelog")
    }
    logged = [each.value for each in site.topics.read(f"{site.prefix}.deliveries")]
    return any(SECRET.lower().encode() in (value or b"").lower() for value in [*latest.values(), *logged])


def test_a_sink_is_not_sent_text_that_was_forgotten_while_it_waited(serve, receiver):
    site = started(serve(more=SETTINGS + receiver.webhook("hook", 'max_backoff = "50ms"')))
    alice = site.api("alice")
    alice.put(
        "said", QUERIES["lowered"], sinks=["hook"], alert={"summary": "{text}", "labels": {"a": "{text}"}}
    )
    receiver.answer = lambda _: 400
    parked = propose(alice, "parked", statement=SECRET)
    site.until(lambda: alice.ok("GET", "/v1/parked")["total"])
    receiver.answer = lambda _: 503
    waiting = propose(alice, "waiting", statement=SECRET)

    for insight in (parked, waiting):
        alice.ok("DELETE", f"/v1/insights/{insight}")
    assert not has_secret(alice.ok("GET", "/v1/parked"))
    site.until(lambda: SECRET.lower().encode() not in site.everything_stored().lower())
    receiver.answer = lambda _: 200
    alice.ok("POST", "/v1/parked/resend", {})

    site.until(lambda: len(receiver.taken()) == 4)
    assert not has_secret(receiver.taken())
