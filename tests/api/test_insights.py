"""The insight stream, on both hosts. On Kafka, requests go through either of two workers."""

import copy
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import product
from uuid import uuid4

import pytest

from tailwatch.runtime.clock import wall_clock
from tests.api.conftest import HOSTS, site_maker
from tests.support.api import asking
from tests.support.processes import tailwatch
from tests.support.records import change, delete

ALL_RIGHTS = 'insights = { read = ["*"], write = ["*"], review = ["*"] }'
GRANTS = {
    "alice": f'grants = [{{ workspace = "prod" }}]\n{ALL_RIGHTS}',
    "bob": f'grants = [{{ workspace = "staging" }}]\n{ALL_RIGHTS}',
    "agent": 'grants = [{ workspace = "prod" }]\nactor = "agent"\n'
    'insights = { read = ["security"], write = ["security"] }',
    "eu": 'grants = [{ workspace = "prod-eu" }]\ninsights = { read = ["security", "fleet"] }',
}
SETTINGS = """
[insights]
sensitive_kinds = ["health"]
[sinks.findings]
type = "insight"
namespace = "fleet"
kind = "finding"
statement = "{subscription} saw {n}"
principals = ["alice"]
"""
STATUSES = ["proposed", "confirmed", "rejected", "superseded"]
LEGAL = {
    ("proposed", "confirmed"),
    ("proposed", "rejected"),
    ("proposed", "superseded"),
    ("confirmed", "superseded"),
}


@pytest.fixture(scope="module", params=HOSTS)
def site(request, tmp_path_factory):
    with ExitStack() as stack:
        site = site_maker(request, request.param, tmp_path_factory.mktemp("site"), stack)(more=SETTINGS)
        yield started(site)
        assert not any("Traceback" in service.log for service in site.services)


def started(site):
    site.set_grants(**GRANTS)
    site.start()
    site.send(
        change("p", {"x": 1}, id="in-prod"),
        change("e", workspace="prod-eu", id="in-eu"),
        change("s", workspace="staging", id="in-staging"),
    )
    return site


def proposal(subject, **changed):
    return {
        "namespace": "security",
        "kind": "mass-delete",
        "subject": {"type": "test", "id": subject},
        "statement": f"about {subject}",
        "confidence": 0.9,
        "evidenceEventIds": ["in-prod"],
        "sourceQuery": {"queryHash": "abc", "sessionql": "from events"},
        "producer": {
            "skill": {"name": "triage", "version": "1"},
            "model": {"provider": "example", "model": "small"},
            "promptHash": "def",
            "redactionPolicyHash": "123",
        },
    } | changed


def propose(api, subject, **changed):
    return api.ok("POST", "/v1/insights", proposal(subject, **changed))["insightId"]


def move(api, insight, status, revision=1):
    body = {"status": status, "expectedRevision": revision, "reason": "checked"}
    return api.request("POST", f"/v1/insights/{insight}/transitions", body)


def history(api, insight):
    return api.ok("GET", f"/v1/insights/{insight}")["revisions"]


def context(api, subject, more=""):
    return api.ok("GET", f"/v1/context?subjectType=test&subjectId={subject}{more}")["insights"]


def revisions_so_far(site):
    return site.api("ops").query("from insights | summarize count() as n", freshness={"kind": "wait"})[
        "rows"
    ][0]["n"]


def test_the_server_sets_what_the_client_may_not(site, mine):
    made = site.api("agent").request("POST", "/v1/insights", proposal(mine))
    assert made.status == 201
    assert made.body == proposal(mine) | {
        "insightVersion": "1.0",
        "insightId": made.body["insightId"],
        "revision": 1,
        "status": "proposed",
        "reason": None,
        "dependsOn": [],
        "supersedes": None,
        "actor": {"type": "agent", "id": "agent"},
        "globalSeq": None,
        "createdAt": made.body["createdAt"],
    }
    assert history(site.api("agent", 1), made.body["insightId"]) == [made.body]
    assert history(site.api("ops"), made.body["insightId"])[0]["globalSeq"] > 3
    assert (
        site.api("ops").query("from events | where eventId = $id", parameters={"id": made.body["insightId"]})[
            "rows"
        ]
        == []
    )


def test_every_pair_of_statuses(site, mine):
    for number, (was, wanted) in enumerate(product(STATUSES, [*STATUSES, "forgotten"])):
        one, other = site.api("alice", number), site.api("alice", number + 1)
        insight = propose(one, mine)
        revision = 1 if was == "proposed" else move(one, insight, was).body["revision"]
        before = history(other, insight)
        answer = move(other, insight, wanted, revision)
        if (was, wanted) in LEGAL:
            assert (answer.body["status"], answer.body["revision"]) == (wanted, revision + 1)
            assert history(one, insight) == [*before, answer.body]
        else:
            assert answer.error == (409, "invalid_transition")
            assert history(one, insight) == before


def test_what_lacks_provenance_is_refused_and_nothing_is_written(site, mine):
    faulty = []
    for path in (
        "evidenceEventIds sourceQuery sourceQuery.queryHash producer producer.skill producer.skill.name "
        "producer.skill.version producer.redactionPolicyHash producer.model producer.promptHash confidence"
    ).split():
        for blank in ("absent", None, ""):
            faulty.append(holder := copy.deepcopy(proposal(mine)))
            *parents, last = path.split(".")
            for parent in parents:
                holder = holder[parent]
            holder.pop(last) if blank == "absent" else holder.update({last: blank})
    faulty += [proposal(mine, evidenceEventIds=ids) for ids in ([], ["missing"], ["in-prod", "in-staging"])]
    faulty += [proposal(mine, confidence=each) for each in (-0.1, 1.1, True)]
    faulty += [
        proposal(mine, **each) for each in ({"kind": " Health"}, {"status": "confirmed"}, {"insightId": "x"})
    ]

    before, alice = revisions_so_far(site), site.api("alice")
    for body in faulty:
        assert alice.request("POST", "/v1/insights", body).error == (422, "invalid_insight"), body
    assert site.api("agent").request("POST", "/v1/insights", proposal(mine, namespace="other")).status == 403
    assert revisions_so_far(site) == before
    propose(
        alice,
        mine,
        confidence=1,
        producer={"skill": {"name": "rule", "version": "1"}, "redactionPolicyHash": "1"},
    )
    assert revisions_so_far(site) == before + 1


def test_of_many_racing_reviewers_one_wins(site, mine):
    insight = propose(site.api("agent"), mine)
    assert move(site.api("agent"), insight, "confirmed").error == (403, "permission_denied")
    with ThreadPoolExecutor(12) as pool:
        answers = list(
            pool.map(lambda n: move(site.api("alice", n), insight, STATUSES[1 + n % 3]), range(12))
        )
    (winner,) = [answer.body for answer in answers if answer.status == 200]
    assert {answer.error for answer in answers if answer.status != 200} == {(409, "invalid_transition")}
    assert history(site.api("alice"), insight)[1:] == history(site.api("alice", 1), insight)[1:] == [winner]


def test_a_retry_is_harmless_and_keys_are_kept_apart_by_principal(site, mine):
    def send(principal, number=0, **changed):
        return site.api(principal, number).request(
            "POST", "/v1/insights", proposal(mine, **changed), {"Idempotency-Key": mine}
        )

    first = send("alice").body
    assert send("alice", 1).body == first
    assert send("alice", statement="another").error == (422, "invalid_insight")
    assert send("agent").body["insightId"] != first["insightId"]
    assert len(context(site.api("alice"), mine, "&status=proposed")) == 2


def test_context_holds_the_latest_confirmed_revisions_by_default(site, mine):
    alice, agent = site.api("alice"), site.api("agent", 1)
    insights = {status: propose(alice, mine, kind=status) for status in STATUSES}
    for status in STATUSES[1:]:
        move(alice, insights[status], status)
    assert [(each["kind"], each["revision"]) for each in context(agent, mine)] == [("confirmed", 2)]
    assert [each["kind"] for each in context(agent, mine, "&status=proposed,confirmed")] == [
        "confirmed",
        "proposed",
    ]
    assert len(context(agent, mine, "&status=all&namespace=security&evidenceEventId=in-prod")) == 4
    assert context(agent, mine, "&kind=other") == context(agent, mine, "&namespace=other") == []
    assert context(site.api("bob"), mine, "&status=all") == []
    assert insights["confirmed"] in [each["insightId"] for each in agent.ok("GET", "/v1/context")["insights"]]

    path = f"/v1/context?subjectType=test&subjectId={mine}&status=all&limit=3"
    first = agent.ok("GET", path)
    move(alice, insights["proposed"], "rejected")
    rest = site.api("agent").ok("GET", f"{path}&cursor={first['nextCursor']}")
    assert [each["status"] for each in first["insights"] + rest["insights"]] == STATUSES[::-1]
    assert rest["nextCursor"] is None


def test_a_correction_supersedes_in_the_same_step_and_may_not_rest_on_what_it_corrects(site, mine):
    alice, allowed = site.api("alice"), {"allowInsightDependencies": True}
    old = propose(alice, mine)
    child = propose(alice, mine, dependsOn=[old], **allowed)
    grandchild = propose(alice, mine, dependsOn=[child], **allowed)
    refused = [proposal(mine, dependsOn=[old]), proposal(mine, dependsOn=[str(uuid4())], **allowed)]
    refused += [
        proposal(mine, supersedes=old, dependsOn=[each], **allowed) for each in (old, child, grandchild)
    ]
    for body in refused:
        assert alice.request("POST", "/v1/insights", body).error == (422, "invalid_insight")

    new = propose(alice, mine, supersedes=old, evidenceEventIds=["in-eu"])
    (_, superseded), (correction,) = history(site.api("ops", 1), old), history(site.api("ops", 1), new)
    assert (superseded["status"], correction["supersedes"]) == ("superseded", old)
    assert superseded["globalSeq"] == correction["globalSeq"] + 1
    assert alice.request("POST", "/v1/insights", proposal(mine, supersedes=old)).error == (
        409,
        "invalid_transition",
    )
    assert history(site.api("eu"), new)[0]["supersedes"] is None, "the old one is hidden from this reader"


def test_a_subscription_is_told_of_the_revisions_that_it_may_see(site, mine):
    query = 'from insights | where insight.subject.id = $id and insight.status = "confirmed"'
    query += " | project insight.statement"
    alice, options = site.api("alice"), {"parameters": {"id": mine}}
    alice.put(mine, query, **options)
    with site.api("alice", 1).subscribe(query, **options) as stream, alice.deliveries(mine) as stored:
        move(
            site.api("bob"),
            propose(site.api("bob"), mine, evidenceEventIds=["in-staging"], statement="hidden"),
            "confirmed",
        )
        move(alice, propose(alice, mine), "confirmed")
        for reader in (stream, stored):
            assert [(each["seq"], each["row"]) for each in reader.take(1)] == [
                (1, {"insight.statement": f"about {mine}"})
            ]
    took = "from insights | where insight.subject.id = $id | match a: true then b: true within 1h"
    took += " | project a.insight.status, b.insight.status"
    assert alice.query(took, **options)["rows"] == [
        {"a.insight.status": "proposed", "b.insight.status": "confirmed"}
    ]


def test_a_sink_proposes_insights_with_the_events_behind_them(site, mine):
    alice, where, n = site.api("alice"), "where resource.data.test = $test", "project resource.data.n as n"
    queries = {
        "filter": f"from events | {where} and resource.data.n = 1 and previous is null | {n}",
        "window": f"from events | {where} | window 1ms grace 3s | summarize count() as n | where n > 1",
        "pattern": f'from events | {where} | match a: true then event.operation = "deleted" within 1h | {n}',
        "held": f"from resources | {where} and resource.data.n = 2 | for 100ms | {n}",
    }
    for name, query in queries.items():
        assert (
            alice.put(f"{name}-{site.command}", query, parameters={"test": mine}, sinks=["findings"]).status
            == 201
        )
    now = wall_clock()
    records = [
        change(f"{mine}-{n}", {"test": mine, "n": n}, workspace="prod-eu", id=f"{mine}-{n}", time=now)
        for n in range(7)
    ]
    site.send(*records)
    site.send(delete(f"{mine}-3", id=f"{mine}-gone", time=max(wall_clock(), now + 1)))

    def found(principal):
        insights = site.api(principal).ok("GET", "/v1/context?namespace=fleet&status=proposed")["insights"]
        return {each["statement"].replace(f"-{site.command}", ""): each for each in insights}

    site.until(lambda: len(found("alice")) == 4)
    assert {
        said: [each.removeprefix(f"{mine}-") for each in insight["evidenceEventIds"]]
        for said, insight in found("alice").items()
    } == {
        "filter saw 1": ["1"],
        "window saw 7": ["0", "1", "2", "3", "4"],
        "pattern saw 3": ["3", "gone"],
        "held saw 2": ["2"],
    }
    insight = found("alice")["filter saw 1"]
    explained = alice.ok("POST", "/v1/explain", asking(queries["filter"], parameters={"test": mine}))
    assert (insight["actor"]["type"], insight["sourceQuery"]["queryHash"]) == (
        "system",
        explained["queryHash"],
    )
    (exhibit,) = alice.ok("GET", f"/v1/insights/{insight['insightId']}/evidence")["evidence"]
    assert (exhibit["status"], exhibit["event"]["resource"]["data"]["n"]) == ("available", 1)
    assert found("eu").keys() == {"filter saw 1", "held saw 2"}, (
        "an aggregate may rest on more than its sample"
    )
    assert alice.put("loop", "from insights", sinks=["findings"]).error == (422, "invalid_insight")


def test_a_redelivery_makes_no_second_insight(serve):
    """The shards go back to an older checkpoint, as in a crash, so all that they sent is sent again."""
    site = started(serve(more=SETTINGS))
    site.close()
    shards = site.folder.glob("var-0/shard-*")
    earlier = {shard: shutil.copytree(shard, site.folder / shard.name) for shard in shards}
    site.start()
    site.api("alice").put(
        "all", "from events | project eventId as n", start="earliest", sinks=["findings", "file"]
    )
    site.until(lambda: revisions_so_far(site) == 2 and len(site.alerts()) == 2)
    site.close()
    for shard, copied in earlier.items():
        shutil.rmtree(shard)
        copied.rename(shard)
    site.start().send(change("last"))
    site.until(
        lambda: "all saw" in str(found := site.api("ops").query("from insights")) and len(found["rows"]) >= 3
    )
    site.until(lambda: len(site.alerts()) == 5)  # the first two came twice
    assert revisions_so_far(site) == 3


def test_forgetting_removes_the_text_and_lasts_through_a_lost_disk(make_site):
    site = started(make_site(more=SETTINGS))
    alice, secret = site.api("alice"), "Zq8kVx3wYt7uJp2mNb5cRd9fLh4gSe6a"
    gone, kept = propose(alice, secret, statement=secret), propose(alice, "kept")
    move(alice, gone, "confirmed"), move(alice, kept, "confirmed")
    assert site.api("agent").request("DELETE", f"/v1/insights/{gone}").status == 403
    assert alice.ok("DELETE", f"/v1/insights/{gone}")["status"] == "forgotten"

    if site.command == "serve":
        site.until(lambda: secret.encode() not in site.everything_stored())
        site.restart()
    else:
        assert [service.stop() for service in site.services] == [0, 0]
        shutil.rmtree(site.folder / "var-1")
        site.start()
    reader = site.api("alice", 1)
    assert [(each["status"], each["statement"], each["subject"]) for each in history(reader, gone)] == [
        (status, None, None) for status in ("proposed", "confirmed", "forgotten")
    ]
    assert [each["insightId"] for each in reader.ok("GET", "/v1/context?status=all")["insights"]] == [kept]
    assert move(reader, gone, "superseded", 3).error == (409, "invalid_transition")
    operations = {
        each["operation"] for each in site.audit() if each["insight"] == gone and each["outcome"] == "ok"
    }
    assert operations == {"insights.append", "insights.transition", "insights.forget", "insights.history"}


def test_expired_evidence_is_marked_and_widens_nothing_and_insights_expire_in_their_own_time(serve):
    site = serve(more=f"{SETTINGS}\n[retention]\nlog = '2s'\ninsights = '8s'")
    alice = started(site).api("alice")
    insight = propose(alice, "old")
    path = f"/v1/insights/{insight}"
    site.until(
        lambda: (
            alice.ok("GET", f"{path}/evidence")["evidence"]
            == [{"eventId": "in-prod", "status": "expired", "event": None}]
        )
    )
    assert site.api("bob").request("GET", path).error == (404, "not_found")
    assert alice.query("from insights | project insight.insightId as id")["rows"] == [{"id": insight}]
    assert alice.request("POST", "/v1/insights", proposal("new")).error == (422, "invalid_insight")
    site.until(lambda: alice.request("GET", path).status == 404)
    assert alice.query("from insights")["rows"] == []


@pytest.mark.parametrize(
    ("reads", "said"),
    [
        ({"a": "from insights"}, "loop: a -> a"),
        ({"a": 'from insights | where insight.namespace in ["a", "z"]'}, "loop: a -> a"),
        ({"a": 'from insights | where insight.namespace = "z" or true'}, "loop: a -> a"),
        (
            {
                "a": 'from insights | where insight.namespace = "b"',
                "b": 'from insights | where insight.namespace = "a"',
            },
            "loop",
        ),
        ({"plain": 'from insights | where insight.namespace = "z"'}, "allow_insight_dependencies"),
        ({"a": 'from insights | where insight.namespace = "b"', "b": "from events"}, None),
    ],
)
def test_subscriptions_that_would_feed_themselves_or_each_other_are_refused(tmp_path, reads, said):
    (tmp_path / "c.toml").write_text(
        "".join(
            f"[sinks.{name}]\ntype = 'insight'\nnamespace = '{name}'\nkind = 'k'\n"
            f"allow_insight_dependencies = {str(name != 'plain').lower()}\n"
            f"[subscriptions.{name}]\nquery = '{query}'\nsinks = ['{name}']\n"
            for name, query in reads.items()
        )
    )
    done = tailwatch("check", "--config", tmp_path / "c.toml")
    assert done.returncode == (2 if said else 0)
    assert not said or (said in done.stderr.decode() and "invalid_insight" in done.stderr.decode())


def test_an_insight_made_from_another_depends_on_it(serve):
    chain = """
        [sinks.digest]
        type = "insight"
        namespace = "fleet"
        kind = "digest"
        allow_insight_dependencies = true
        [subscriptions.digest]
        principal = "alice"
        query = 'from insights | where insight.namespace = "security" | project insight.statement'
        sinks = ["digest"]
    """
    site = started(serve(more=chain))
    first = propose(site.api("alice"), "first")
    (second,) = site.until(
        lambda: site.api("alice").ok("GET", "/v1/context?namespace=fleet&status=all")["insights"]
    )
    assert (second["dependsOn"], second["evidenceEventIds"]) == ([first], ["in-prod"])
    assert site.api("bob").request("GET", f"/v1/insights/{second['insightId']}").status == 404
