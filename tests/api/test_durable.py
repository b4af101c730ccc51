"""Durable subscriptions, made through the API or the configuration, on both hosts."""

from urllib.parse import quote

import pytest

from tests.api.test_subscribe import IDS, RESOURCES, numbered
from tests.support.api import asking


@pytest.mark.parametrize("suffix", ["a", "b", "c", "d"])  # so that each shard is tried from each worker
def test_the_life_of_a_subscription_through_either_worker(site, mine, suffix):
    one, other, path = site.api("alice"), site.api("alice", 1), f"/v1/subscriptions/{suffix}"
    site.send(*numbered(mine, 1))
    made = one.put(suffix, IDS, parameters={"test": mine}, start="earliest", sinks=["file"])
    assert (made.status, made.body["origin"], made.body["parameters"]) == (201, "api", {"test": mine})
    assert other.ok("GET", path) == made.body
    assert made.body in other.ok("GET", "/v1/subscriptions")["subscriptions"]
    assert other.put(suffix, IDS, parameters={"test": mine}, start="earliest", sinks=["file"]).status == 200

    with one.deliveries(suffix) as stream:
        (first,) = stream.replay()
        site.send(*numbered(mine, 2, workspace="staging"), *numbered(mine, 3))
        (second,) = stream.take(1)
    assert [(each["seq"], each["phase"], each["row"]["n"]) for each in (first, second)] == [
        (1, "replay", 1),
        (2, "live", 3),
    ]
    site.until(lambda: second in site.alerts())

    with other.deliveries(suffix, f"?cursor={quote(first['cursor'])}") as stream:
        assert stream.replay() == [second]
        assert one.put(suffix, f"{IDS}, eventId", parameters={"test": mine}, start="earliest").status == 200
        error = stream.until("error")[1].data["error"]
    assert error["code"] == "cursor_mismatch"
    assert one.request("GET", f"{path}/deliveries?cursor={quote(first['cursor'])}").error == (
        409,
        "cursor_mismatch",
    )
    with one.deliveries(suffix, f"?cursor={quote(error['cursor'])}") as stream:
        again = stream.replay()
        assert [each["seq"] for each in again] == [1, 2]
        assert again[0]["deliveryId"] != first["deliveryId"]
        assert other.request("DELETE", path).status == 204
        assert stream.until("error")[1].data["error"]["code"] == "not_found"
    assert one.request("GET", path).error == one.request("DELETE", path).error == (404, "not_found")


def test_one_that_starts_now_begins_with_the_very_next_event(site, mine):
    site.send(*numbered(mine, 1))
    alice = site.api("alice")
    alice.put(f"{mine}-events", IDS, parameters={"test": mine})
    alice.put(f"{mine}-view", f"{RESOURCES} | project resource.data.n as n", parameters={"test": mine})
    (old,) = numbered(mine, 2)
    old.timestamp -= 10**9
    site.send(old)
    with alice.deliveries(f"{mine}-events") as events, alice.deliveries(f"{mine}-view") as view:
        assert [each["row"]["n"] for each in events.replay()] == [2]
        assert [(each["row"]["n"], each["phase"]) for each in view.replay()] == [(1, "replay"), (2, "live")]


def test_another_principals_subscription_is_as_if_missing(site, mine):
    assert site.api("alice").put(mine, "from events").status == 201
    bob = site.api("bob")
    for method, ending in (("GET", ""), ("DELETE", ""), ("GET", "/deliveries")):
        hidden = bob.request(method, f"/v1/subscriptions/{mine}{ending}")
        missing = bob.request(method, f"/v1/subscriptions/missing{ending}")
        assert (hidden.status, hidden.body) == (404, missing.body)
    assert bob.request("GET", f"/v1/subscriptions/{quote(mine + chr(10) + 'alice')}").error == (
        404,
        "not_found",
    )
    assert bob.ok("GET", "/v1/subscriptions") == {"subscriptions": []}
    assert bob.put(mine, "from resources").status == 201
    assert site.api("alice").ok("GET", f"/v1/subscriptions/{mine}")["query"] == {"sessionql": "from events"}
    assert bob.request("DELETE", f"/v1/subscriptions/{mine}").status == 204

    not_theirs, missing = (bob.put(mine, "from events", sinks=[sink]) for sink in ("file", "elif"))
    assert not_theirs.error == missing.error == (403, "permission_denied")
    assert str(not_theirs.body).replace("file", "elif") == str(missing.body)


def test_a_secret_parameter_is_compared_but_never_shown_or_stored(site, mine):
    secret, alice = "hunter2-ZXh0cmEtc2VjcmV0", site.api("alice")
    query = f"{IDS.replace(' | project', ' and resource.id != $secret | project')}"
    options = {"parameters": {"test": mine}, "secretParameters": {"secret": secret}}
    site.send(*numbered(mine, 1))
    answers = [alice.put(mine, query, start="earliest", **options)]
    assert answers[0].body["secretParameters"] == ["secret"]
    with alice.deliveries(mine) as stored, alice.subscribe(query, **options) as ad_hoc:
        answers += [stored.replay(), ad_hoc.replay(), alice.query(query, includeExplain=True, **options)]
    assert [each["row"] for each in answers[1] + answers[2]] == [{"n": 1}, {"n": 1}]

    in_the_open = alice.query(query, parameters={"test": mine, "secret": secret})
    assert in_the_open["queryHash"] != answers[3]["queryHash"], "a hash over a secret is keyed"
    for leaking in (
        "from events | project lower($secret) as s",
        "from events | project coalesce(resource.id, $secret) as s",
        "from resources | group by [$secret] as s | summarize count() as n",
        "from resources | summarize max($secret) as s",
        "from events | where resource.id matches $pattern",
        "from events | where resource.created_at > $secret",
    ):
        body = asking(leaking, secretParameters={"secret": secret, "pattern": f"({secret}"})
        answers.append(alice.request("POST", "/v1/subscribe", body))
        assert answers[-1].error == (400, "invalid_parameter")
    answers += [alice.request("POST", "/v1/explain", asking(query, secretParameters=[secret])), site.audit()]
    assert secret not in str(answers)
    assert secret.encode() not in site.everything_stored()


def test_every_query_and_refusal_is_audited(site, mine):
    before = len(site.audit())
    alice, options = site.api("alice"), {"parameters": {"test": mine}}
    hashes = [
        alice.query(IDS, **options)["queryHash"],
        alice.ok("POST", "/v1/explain", asking(IDS, **options))["queryHash"],
    ]
    with alice.subscribe(IDS, **options):
        alice.request("POST", "/v1/subscribe", asking("from nowhere"))
        site.api(None, token="unknown-token").request("POST", "/v1/query", asking(IDS))

    records = site.until(lambda: len(site.audit()) >= before + 5 and site.audit()[before:])
    assert [(each["operation"], each["actor"], each["outcome"], each["queryHash"]) for each in records] == [
        ("query", "alice", "ok", hashes[0]),
        ("explain", "alice", "ok", hashes[1]),
        ("subscribe", "alice", "ok", hashes[1]),
        ("subscribe", "alice", "parse_error", None),
        ("query", None, "permission_denied", None),
    ]
    for record in records[:3]:
        assert record["asOfSeq"] > 0
        assert record["indexGenerations"].keys() == {"log", "resources", "insights"}
        assert len(record["policyHash"]) == 64
    assert "unknown-token" not in str(records)


def test_the_configuration_is_taken_up_without_a_restart(make_site):
    site = make_site(more="[quotas]\nsubscriptions = 1").start()
    alice, ids = site.api("alice"), "from events | project resource.id as id"
    assert [alice.put(name, ids).status for name in ("first", "first", "second")] == [201, 200, 422]

    site.configure(
        f"""
        [sinks.other]
        type = "file"
        path = "other.jsonl"
        [subscriptions.configured]
        principal = "alice"
        query = '{ids}'
        start = "earliest"
        sinks = ["other"]
        """
    )
    site.until_logged("reloaded the configuration, with 1 subscriptions")
    site.send(*numbered("host", 1))
    other = site.folder / "other.jsonl"
    site.until(lambda: other.exists() and "host-1" in other.read_text())
    assert alice.ok("GET", "/v1/subscriptions/configured")["origin"] == "configuration"
    assert (
        alice.put("configured", ids).status
        == alice.request("DELETE", "/v1/subscriptions/configured").status
        == 409
    )
    assert site.api("bob").request("GET", "/v1/subscriptions/configured").status == 404
    secret = alice.put("secret", "from events | where resource.id = $id", secretParameters={"id": "x"})
    assert secret.status == (400 if site.command == "worker" else 201), "only a worker needs a keyring for it"

    site.configure("[subscriptions.broken]\nprincipal = 'alice'\nquery = 'from nowhere'")
    site.until_logged("keeping the old configuration")
    assert alice.request("GET", "/v1/subscriptions/configured").status == 200
    site.configure()
    site.until(lambda: alice.request("GET", "/v1/subscriptions/configured").status == 404)

    site.restart()
    with site.api("alice", 1).deliveries("first") as stream:
        assert [each["row"] for each in stream.replay()] == [{"id": "host-1"}]
