"""The noninterference probes of the routes for diff. See probes.py."""

from tests.security.probes import probe

_VIEW = 'from resources | where resource.data.status != "READY" | for 2s | keep 5s'


def _bodies(case):
    return [{"query": query.text, "parameters": query.parameters} for query in case.queries]


@probe("subscriptions.diff")
async def diff_one(reader, case):
    """Every other subscription, to save time, is compared with the query of the next."""
    yield
    yield
    await reader.world.host.settle()
    bodies = [*_bodies(case), {"query": _VIEW}]
    for number, body in list(enumerate(bodies[1:]))[::2]:
        await reader.ask("subscriptions.diff", body, f"s{number}", limit=case.page_size)
    assert (await reader.ask("subscriptions.diff", bodies[-1], "new", renames="s0"))["subscriptions"]
    await reader.ask("subscriptions.diff", bodies[-1], "s0", principal="neighbour")


@probe("diff")
async def diff_all(reader, case):
    yield
    yield
    proposed = {owner: {"principal": owner, "query": _VIEW} for owner in ("alice", "neighbour", "nobody")}
    proposed |= {"open": {"query": _VIEW}, "rows": {"principal": "alice", "query": "from events"}}
    answer = await reader.ask("diff", {"subscriptions": proposed, "grants": {"alice": "", "neighbour": ""}})
    assert [each["name"] for each in answer["subscriptions"]] == ["alice", "rows"]
