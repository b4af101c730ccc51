"""What a principal asks of each route. A probe starts after the first act, and `yield` waits for the next."""

from tailwatch.pipeline.basics.times import format_time
from tests.properties.streams import IDS
from tests.security.plot import HIDDEN_EVENTS, HIDDEN_INSIGHTS, SEEN_INSIGHTS, move, proposal

PROBES = {}
_REFUSED = [
    {"query": "from events | where"},
    {"query": "from events | where resource.nothing = 1"},
    {"query": "from events | where globalSeq > 3"},
    {"query": "from events | sort by globalSeq | limit 2"},
    {"query": "from events | where resource.id = $missing"},
    {"query": "from insights | where insight.globalSeq > 3"},
]
_SECRET = {
    "query": 'from events | where resource.id != $id or eventId = "OTHER-TYPE" or resource.data.staus = 1',
    "secretParameters": {"id": "h2"},
}
"""It is also stored, so its warnings are among those of `subscriptions.put` and `progress`."""
_DOUBTFUL = [
    {"query": 'from resources | where resource.type = "k8s_cluster" or resource.id = "OTHER-WORKSPACE"'},
    {"query": 'from events | where eventId = "OTHER-TYPE" or previous.workspace_id = "Vault"'},
    {"query": 'from events | where resource.data.staus = "FAILED" or resource.labels.team > 1'},
    {"query": 'from events | where any(each in resource.data.x where each.y = 1 or each = "A")'},
]
"""Their warnings would change if hidden resources or events were looked at."""
_MOST_PAGES = 4
RESOURCES = [*IDS, "session:s1", "session:open", "session:secret", "session:moved"]
_FOR_THE_SINK = [
    'from events | where event.operation = "created"',
    "from events | window 20s | summarize count() as n",
    'from resources | where resource.data.status = "FAILED"',
    "from insights",
]
_FILTERS = [
    {},
    {"status": "all"},
    {"status": "superseded,proposed"},
    {"namespace": "private"},
    {"kind": "finding", "subjectType": "workspace", "subjectId": "lab"},
    *({"evidenceEventId": name} for name in ("seen", *HIDDEN_EVENTS)),
]


def probe(operation):
    def register(function):
        PROBES[operation] = function
        return function

    return register


def _bodies(case):
    return [{"query": query.text, "parameters": query.parameters} for query in case.queries]


def _starts(case, number):
    starts = ["earliest", "now", format_time(case.start)]
    return starts[(number + case.start) % len(starts)]


@probe("subscriptions.put")
async def put(reader, case):
    for number, body in enumerate(_bodies(case)):
        await reader.ask(
            "subscriptions.put", body | {"start": _starts(case, number), "sinks": ["file"]}, f"s{number}"
        )
    yield
    for name, body in [("refused", _REFUSED[2]), ("spare", _SECRET), ("over-quota", _SECRET)]:
        await reader.ask("subscriptions.put", body, name)


@probe("subscribe")
async def subscribe(reader, case):
    tails = []
    for number, asked in enumerate(_bodies(case)):
        body = asked | {"start": _starts(case, number + 1), "includeTime": number % 3 > 0}
        response = await reader.open("subscribe", body)
        events = await reader.read(response)
        if events and events[-1][0] == "caught_up":
            tails.append((body, response, events))
    yield
    for body in [*_REFUSED, _SECRET, _SECRET | {"cursor": "altered"}]:
        await reader.replay("subscribe", body)
    for body, _, events in tails:
        await reader.replay("subscribe", body | {"cursor": events[len(events) // 2][1]["cursor"]})
    yield
    for body, response, events in tails:
        rest = await reader.replay("subscribe", body | {"cursor": events[-1][1]["cursor"]})
        await reader.read(response, sum(name != "caught_up" for name, _ in rest))
        response.close()


@probe("query")
async def query(reader, case):
    yield
    page = {"size": case.page_size}
    firsts = [(body, await reader.ask("query", body | {"page": page})) for body in _bodies(case)]
    yield
    for body, answer in firsts:
        for _ in range(_MOST_PAGES):
            if cursor := answer.get("nextCursor"):
                answer = await reader.ask("query", body | {"page": page | {"cursor": cursor}})
    for body in _bodies(case)[case.start % 2 :: 2]:
        await reader.ask("query", body | {"asOf": format_time(case.start)})
    for body in [*_bodies(case), *_REFUSED, *_DOUBTFUL, _SECRET]:
        await reader.ask("query", body | {"includeExplain": True, "freshness": {"kind": "wait"}})


@probe("explain")
async def explain(reader, case):
    yield
    for body in [*_bodies(case), *_REFUSED, *_DOUBTFUL, _SECRET]:
        await reader.ask("explain", body)


@probe("subscriptions.deliveries")
async def deliveries(reader, case):
    yield
    names = [f"s{number}" for number in range(len(case.queries))]
    firsts = [await reader.replay("subscriptions.deliveries", name=name) for name in names]
    yield
    for name, events in zip(names, firsts, strict=True):
        if events:
            await reader.replay("subscriptions.deliveries", name=name, cursor=events[-1][1]["cursor"])
    await reader.replay("subscriptions.deliveries", name="s0", start="now")
    await reader.replay("subscriptions.deliveries", name="missing")


@probe("subscriptions.list")
async def listing(reader, case):
    yield
    await reader.ask("subscriptions.list")


@probe("subscriptions.get")
async def get(reader, case):
    yield
    for name in ("s0", "spare", "missing", "ops%2Fs0"):
        await reader.ask("subscriptions.get", name=name)


@probe("subscriptions.delete")
async def delete(reader, case):
    yield
    yield
    for name in ("spare", "spare", "ops%2Fs0"):
        await reader.ask("subscriptions.delete", name=name)


@probe("events")
async def events(reader, case):
    yield
    await reader.ask("events", {})


@probe("capabilities")
async def capabilities(reader, case):
    yield
    await reader.ask("capabilities")


@probe("language")
async def language(reader, case):
    yield
    await reader.ask("language")


@probe("progress")
async def progress(reader, case):
    """At rest, since load may show."""
    yield
    yield
    for number in range(len(case.queries)):
        await reader.replay("subscriptions.deliveries", name=f"s{number}")
    await reader.world.drain("file")
    assert (await reader.ask("progress"))["subscriptions"][0]["state"] != "unknown"


@probe("resources.history")
async def resource_history(reader, case):
    yield
    for name in RESOURCES:
        page = {"size": case.page_size}
        for _ in range(_MOST_PAGES):
            answer = await reader.ask("resources.history", {"id": name, "page": page})
            page = page | {"cursor": answer["nextCursor"]}
            if not answer["nextCursor"]:
                break


def _insight_ids(reader):
    return [reader.world.insight_id(key) for key in (*HIDDEN_INSIGHTS, *SEEN_INSIGHTS)]


@probe("insights.append")
async def append(reader, case):
    for key in ("mine", "mine", HIDDEN_INSIGHTS[0]):  # her keys are apart from others'
        assert "insightId" in await reader.ask("insights.append", proposal(), key=key)
    yield
    bodies = [proposal(evidenceEventIds=["seen", name]) for name in (*HIDDEN_EVENTS, "e1", "e2", "e3")]
    for cited in _insight_ids(reader):
        bodies += [proposal(dependsOn=[cited]), proposal(supersedes=cited)]
    for number, body in enumerate([*bodies, proposal(namespace="private")]):
        await reader.ask("insights.append", body, key=f"k{number}")
    yield
    for number, text in enumerate(_FOR_THE_SINK):
        await reader.sink({"query": text}, f"sunk{number}")
    assert (await reader.ask("context", namespace="sunk", status="proposed"))["insights"]


@probe("insights.transition")
async def transition(reader, case):
    yield
    for name in [*_insight_ids(reader), reader.world.insight_id("mine", "alice")]:
        for body in (move("confirmed"), move("superseded", 2)):
            await reader.ask("insights.transition", body, name)


@probe("insights.history")
async def history(reader, case):
    yield
    for name in _insight_ids(reader):
        await reader.ask("insights.history", name=name)


@probe("insights.evidence")
async def evidence(reader, case):
    on_a_move = await reader.ask("insights.append", proposal(evidenceEventIds=["moved-2"]), key="moved")
    yield
    for name in [*_insight_ids(reader), on_a_move["insightId"]]:
        await reader.ask("insights.evidence", name=name)


@probe("context")
async def context(reader, case):
    yield
    paged = {"status": "all", "limit": case.page_size}
    answer = await reader.ask("context", **paged)
    yield
    for _ in range(_MOST_PAGES):
        if cursor := answer["nextCursor"]:
            answer = await reader.ask("context", **paged, cursor=cursor)
    for filters in _FILTERS:
        await reader.ask("context", **filters)


@probe("insights.forget")
async def forget(reader, case):
    """After the other probes, since a stream that lagged would find the text gone."""
    yield
    yield
    await reader.world.host.settle()
    for name in _insight_ids(reader):
        await reader.ask("insights.forget", name=name)
    await reader.ask("query", {"query": "from insights"})


@probe("resume.describe")
async def describe(reader, case):
    yield
    assert "capabilities" in await reader.ask("resume.describe", {"sessionId": "open"})
    for session in ("secret", "moved", "s1", "s2"):
        await reader.ask("resume.describe", {"sessionId": session})
    for session in ("open", "secret", "moved"):
        for event in ("open-0", "secret-1", "moved-1", "moved-2"):
            await reader.ask("resume.describe", {"sessionId": session, "match": {"eventId": event}})


def _for_operators(operation, body=None):
    @probe(operation)
    async def ask(reader, case):
        yield
        assert (await reader.ask(operation, body))["error"]["code"] == "permission_denied"


_for_operators("dead_letters.list", {"records": True})
_for_operators("dead_letters.replay", {"ids": [0]})
_for_operators("dead_letters.mended", {})
_for_operators("status")
_for_operators("metrics")
_for_operators("admin.list")
_for_operators("admin.stop", {"name": "s0"})
_for_operators("admin.start", {"name": "s0"})
_for_operators("admin.delete", {"name": "s0"})
_for_operators("seed", {})
_for_operators("seed.stored")
_for_operators("seed.reconcile", {})


def _on_names(operation, body=None):
    @probe(operation)
    async def ask(reader, case):
        yield
        for name in ("spare", "missing", "ops%2Fs0"):
            await reader.ask(operation, body, name)


_on_names("subscriptions.pause", {})
_on_names("subscriptions.unpause")


def _on_parked(operation, body=None):
    @probe(operation)
    async def ask(reader, case):
        yield
        assert "error" not in await reader.ask(operation, body)


_on_parked("parked.list")
_on_parked("parked.resend", {})
_on_parked("parked.discard", {"subscription": "s0"})
