"""`tailwatch mcp`, through the SDK's own client."""

import asyncio
import json
import subprocess
import sys
from contextlib import closing
from hashlib import sha256
from uuid import uuid4

import pytest
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client

from tailwatch.mcp.answers import MAX_BYTES
from tailwatch.mcp.guide import EXAMPLES
from tailwatch.mcp.server import make_server
from tailwatch.pipeline.basics.times import HOUR
from tailwatch.runtime.clock import wall_clock
from tests.support.insight_site import RIGHTS, client_of, new_event, proposal
from tests.support.processes import TAILWATCH, tailwatch
from tests.support.records import change, delete
from tests.support.site import Site

SINK = """
[sinks.review]
type = "insight"
namespace = "security"
kind = "deletion"
statement = "{host} was deleted"
[subscriptions.deletions]
principal = "alice"
query = 'from events | where event.operation = "deleted" | project resource.id as host'
start = "earliest"
sinks = ["review"]

[sinks.notes]
type = "insight"
namespace = "security"
kind = "outage"
statement = "{host} is hot"
[subscriptions.hot]
principal = "sre"
query = 'from resources | where resource.data.heat > $most | project resource.id as host'
parameters = { most = 90 }
sinks = ["notes"]
alert = { severity = "critical", summary = "{host} is hot" }
pauses = [{ from = 2099-01-01T00:00:00Z, until = 2099-01-02T00:00:00Z }]
"""
TEAM = 'grants = [{ workspace = "prod" }]\nmembers = ["agent"]\ninsights = { write = ["security"] }'


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with closing(Site(tmp_path_factory.mktemp("site"), more=SINK)) as site:
        site.set_grants(**RIGHTS, sre=TEAM)
        yield site.start()


def over_stdio(site, principal):
    flags, variables = ["mcp", "--url", site.urls[0]], {"TAILWATCH_TOKEN": f"{principal}-token"}
    command = StdioServerParameters(command=TAILWATCH, args=flags, env=variables)
    return Client(stdio_client(command, errlog=sys.__stderr__))


def in_process(site, principal):
    return Client(make_server(client_of(site, principal)))


async def answer(agent, tool, **arguments):
    result = await agent.call_tool(tool, arguments)
    assert not result.is_error, result.content
    assert json.loads(result.content[0].text) == result.structured_content
    return result.structured_content


async def refusal(agent, tool, **arguments):
    result = await agent.call_tool(tool, arguments)
    assert result.is_error
    return result.content[0].text


def test_an_empty_answer_comes_with_its_warning(site):
    site.send(change("warned", {"status": "READY"}))

    async def ask():
        async with in_process(site, "agent") as agent:
            return await answer(agent, "query", query="from resources | where resource.data.staus = 1")

    (warning,) = asyncio.run(ask())["warnings"]
    assert (warning["code"], warning["span"]["column"]) == ("unknown_field", 24)


def test_lookups_ages_and_held_rows_are_answered_as_the_guide_says(site):
    def host(name, disk, **options):
        return change(name, {"on": "linked", "disk": disk}, **options)

    site.send(change("linked", {"name": "Shop"}, kind="k8s_cluster"))
    site.send(host("silent", 95, time=wall_clock() - 2 * HOUR), host("dipped", 95), host("dipped", 85))
    hosts = 'from resources | lookup c where c.id = resource.data.on | where c.data.name = "Shop" and '
    endings = {
        "age(resource) > 1h": ["silent"],
        "resource.data.disk > 90 | until resource.data.disk < 80": ["silent"],
        "resource.data.disk > 90 | keep 1h": ["dipped", "silent"],
    }

    async def ask():
        async with in_process(site, "agent") as agent:
            for ending, names in endings.items():
                page = await answer(agent, "query", query=f"{hosts}{ending} | project resource.id as id")
                assert [row["id"] for row in page["rows"]] == names
            assert "lookup c where" in await refusal(agent, "query", query="from resources | join clusters")

    asyncio.run(ask())


def test_the_whole_loop(site):
    reviewer = client_of(site, "alice").insights
    site.send(change("db-1"), delete("db-1"))
    [from_sink] = site.until(lambda: list(reviewer.context(kind="deletion", status="proposed")))
    query = 'from events | where resource.id = "db-1" | project eventId'

    async def talk():
        async with over_stdio(site, "agent") as agent, over_stdio(site, "bob") as other:
            tools = (await agent.list_tools()).tools
            assert {each.name for each in tools if not each.annotations.read_only_hint} == {"propose_insight"}
            assert {each.name for each in tools} == {
                *("context", "query", "insight_history", "insight_evidence", "propose_insight"),
                *("alerts", "subscriptions", "why", "fates", "diff"),
            }
            page = await answer(agent, "query", query=query)
            events = [row["eventId"] for row in page["rows"]]
            insight = proposal("short-life", *events, sourceQuery={"queryHash": page["queryHash"]})
            insight["producer"]["model"] = {"provider": "p", "model": "m"}
            made = await answer(agent, "propose_insight", insight=insight, prompt="Look.")
            assert made == await answer(agent, "propose_insight", insight=insight, prompt="Look.")
            assert made["actor"] == {"type": "agent", "id": "agent"}
            assert made["producer"]["promptHash"] == sha256(b"Look.").hexdigest()
            assert (await answer(agent, "context"))["insights"] == []

            ids = [from_sink.insight_id, made["insightId"]]
            for each in ids:
                reviewer.transition(each, "confirmed", expected_revision=1)
            known = (await answer(agent, "context"))["insights"]
            assert [each["statement"] for each in known] == [insight["statement"], "db-1 was deleted"]
            evidence = (await answer(agent, "insight_evidence", insight_id=ids[1]))["evidence"]
            assert [each["event"]["event"]["operation"] for each in evidence] == ["updated", "deleted"]
            history = (await answer(agent, "insight_history", insight_id=ids[0]))["revisions"]
            assert [each["actor"]["type"] for each in history] == ["system", "user"]

            assert (await answer(other, "context", status=["proposed", "confirmed"]))["insights"] == []
            for text in (query, "from insights"):
                assert (await answer(other, "query", query=text))["rows"] == []
            for tool in ("insight_history", "insight_evidence"):
                [same] = {await refusal(other, tool, insight_id=each) for each in [*ids, str(uuid4())]}
                assert "not_found" in same
            assert "invalid_insight" in await refusal(other, "propose_insight", insight=insight, prompt="")

    asyncio.run(talk())


def test_refusals_are_tool_errors_that_say_what_to_change(site):
    good = proposal("refused", new_event(site))
    faults = {
        "permission_denied": {"namespace": "other"},
        "no retained event 'e0'": {"evidenceEventIds": ["e0"]},
        "sourceQuery.queryHash": {"sourceQuery": {}},
        "supersedes": {"supersedes": str(uuid4())},
        "status": {"status": "confirmed"},
    }

    async def talk():
        async with in_process(site, "agent") as agent, in_process(site, "nobody") as stranger:
            text = await refusal(agent, "query", query='from events\n| where resorce.id = "a"')
            assert "did you mean resource.id?\nAt line 2, column 9: resorce.id" in text
            assert "limit" in await refusal(agent, "query", query="from events", limit=101)
            assert "without" in await refusal(agent, "context", cursor="stale")
            for said, changed in faults.items():
                assert said in await refusal(agent, "propose_insight", insight=good | changed)
            assert (await answer(agent, "context", kind="refused", status=["proposed"]))["insights"] == []
            assert "permission_denied" in await refusal(stranger, "context")

    asyncio.run(talk())


def test_answers_are_bounded_and_skip_nothing(site):
    events = [new_event(site, {"size": "big", "text": "x" * (MAX_BYTES // 4)}) for _ in range(7)]
    huge = new_event(site, {"size": "huge", "text": "x" * MAX_BYTES})
    query = "from events | where resource.data.size = $size"

    async def follow(agent, tool, items, place, **arguments):
        page = await answer(agent, tool, **arguments)
        assert len(json.dumps(page)) < MAX_BYTES
        following = page[f"next{place.title()}"]
        rest = following and await follow(agent, tool, items, place, **arguments | {place: following})
        return page[items] + (rest or [])

    async def talk():
        async with in_process(site, "agent") as agent:
            rows = await follow(agent, "query", "rows", "cursor", query=query, parameters={"size": "big"})
            assert [row["eventId"] for row in rows] == events
            assert "Project fewer" in await refusal(agent, "query", query=query, parameters={"size": "huge"})
            made = await answer(agent, "propose_insight", insight=proposal("big", *events, huge))
            found = await follow(
                agent, "insight_evidence", "evidence", "offset", insight_id=made["insightId"]
            )
            assert [each["status"] for each in found] == ["available"] * 7 + ["too_large"]

    asyncio.run(talk())


def test_an_incident_from_the_alert_to_its_end(site):
    reviewer, rule = client_of(site, "alice").insights, {"subscription": "hot", "principal": "sre"}
    site.send(change("oven", {"heat": 95}), change("stove", {"heat": 85}))
    site.send(change("sun", {"heat": 99}, workspace="staging"))
    [insight] = site.until(lambda: list(reviewer.context(kind="outage", status="proposed")))
    reviewer.transition(insight.insight_id, "confirmed", expected_revision=1)
    site.until(lambda: next(client_of(site, "agent").fates.list("hot")).sinks[0].fate == "sent")

    def keys(diff):
        [entry] = diff["subscriptions"]
        return entry["changed"], {
            name: [each["key"] for each in rows["sample"]]
            for name, rows in entry["alerts"].items()
            if rows["count"]
        }

    async def talk():
        async with in_process(site, "agent") as agent, in_process(site, "bob") as other:
            [alert] = (await answer(agent, "alerts", severity=["critical"]))["alerts"]
            assert (alert["summary"], alert["principal"], alert["state"]) == ("oven is hot", "sre", "firing")
            why = await answer(agent, "why", resource_id="stove", **rule)
            assert [(each["value"], each["values"]) for each in why["conditions"]] == [
                (False, {"resource.data.heat": 85, "$most": 90})
            ]
            [sent] = (await answer(agent, "fates", resource_id="oven", **rule))["deliveries"]
            assert [(each["sink"], each["fate"]) for each in sent["sinks"]] == [("notes", "sent")]

            saved = await answer(agent, "subscriptions", principal="sre")
            wider = ["parameters"], {"fire": ["stove"], "keep": ["oven"]}
            assert keys(await answer(agent, "diff", parameters={"most": 80}, **rule)) == wider
            assert (await answer(agent, "diff", **rule))["unchanged"] == 1
            new = await answer(
                agent, "diff", subscription="new", query="from resources | where resource.data.heat > 0"
            )
            assert keys(new) == ([], {"fire": ["oven", "stove"]})
            assert await answer(agent, "subscriptions", principal="sre") == saved
            assert (await answer(agent, "subscriptions"))["subscriptions"] == []

            [same] = {await refusal(agent, "why", resource_id=each, **rule) for each in ("sun", "moon")}
            assert "not_found" in same and "insightId" not in same
            assert (await answer(other, "alerts"))["alerts"] == []
            for tool, more in (("why", {"resource_id": "oven"}), ("fates", {}), ("diff", {})):
                assert "permission_denied" in await refusal(other, tool, **rule, **more)
                assert "not_found" in await refusal(other, tool, subscription="hot", **more)

            assert len((await answer(agent, "context", kind="outage"))["insights"]) == 1
            then = (await answer(agent, "why", resource_id="oven", **rule))["asOf"]
            site.send(change("oven", {"heat": 20}, time=wall_clock()))
            site.until(lambda: list(reviewer.context(kind="outage", status="resolved")))
            assert (await answer(agent, "context", kind="outage"))["insights"] == []
            assert (await answer(agent, "alerts", **rule))["alerts"] == []
            heat = 'from resources | where resource.id = "oven" | project resource.data.heat as heat'
            past = await answer(agent, "query", query=heat, as_of=then)
            assert (past["rows"], past["asOf"]) == ([{"heat": 95}], then)
            assert (await answer(agent, "why", resource_id="oven", as_of=then, **rule))["state"] == "firing"

    asyncio.run(talk())


def test_large_alerts_and_explanations_are_cut_to_fit(site):
    site.send(
        *(change(f"wide-{n}", {"wide": True, "text": "x" * MAX_BYTES}, workspace="staging") for n in range(3))
    )
    terms = " and ".join(f'resource.data.text != "{n}"' for n in range(60))
    bob = client_of(site, "bob")
    bob.put_subscription("wide", f"from resources | where resource.data.wide = true and {terms}")
    site.until(lambda: bob.alerts.counts().firing == 3)

    async def talk():
        async with in_process(site, "bob") as agent:
            pages = [await answer(agent, "alerts")]
            while pages[-1]["nextCursor"]:
                pages.append(await answer(agent, "alerts", cursor=pages[-1]["nextCursor"]))
            assert [each["key"] for page in pages for each in page["alerts"]] == [
                "wide-0",
                "wide-1",
                "wide-2",
            ]
            why = await answer(agent, "why", subscription="wide", resource_id="wide-0")
            diff = await answer(agent, "diff", subscription="wide", alert={"severity": "info"})
            assert (why["state"], diff["subscriptions"][0]["alerts"]["keep"]["count"]) == ("firing", 3)
            for each in (*pages, why, diff):
                assert each["shortened"] and len(json.dumps(each)) < MAX_BYTES

    try:
        asyncio.run(talk())
    finally:
        bob.delete_subscription("wide")


@pytest.mark.parametrize("example", EXAMPLES)
def test_the_guides_examples_run(site, example):
    list(client_of(site, "agent").pages(example, {"type": "host"}))


def test_it_ends_with_stdin_and_refuses_a_faulty_url(site):
    done = tailwatch("mcp", "--url", site.urls[0], "--token", "agent-token")
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    assert tailwatch("mcp", "--url", "nonsense", "--token", "agent-token").returncode == 2


def test_without_the_extra_it_says_what_to_install(site):
    code = "import sys; sys.modules['mcp'] = None; from tailwatch.cli.main import main; main()"
    done = subprocess.run([sys.executable, "-c", code, "mcp", "--url", site.urls[0]], capture_output=True)
    assert (done.returncode, done.stdout) == (2, b"")
    assert b"tailwatch[mcp]" in done.stderr
