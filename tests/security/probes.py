"""What a principal asks of each route. A probe starts after the first act, and `yield` waits for the next."""

from pipeline.times import format_time

PROBES = {}
_REFUSED = [
    {"query": "from events | where"},
    {"query": "from events | where resource.nothing = 1"},
    {"query": "from events | where globalSeq > 3"},
    {"query": "from events | sort by globalSeq | limit 2"},
    {"query": "from events | where resource.id = $missing"},
]
_SECRET = {"query": "from events | where resource.id != $id", "secretParameters": {"id": "h2"}}
_MOST_PAGES = 4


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
        body = asked | {"start": _starts(case, number + 1)}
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
    for body in [*_bodies(case), *_REFUSED, _SECRET]:
        await reader.ask("query", body | {"includeExplain": True, "freshness": {"kind": "wait"}})


@probe("explain")
async def explain(reader, case):
    yield
    for body in [*_bodies(case), *_REFUSED, _SECRET]:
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
