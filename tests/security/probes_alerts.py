"""The noninterference probes of the routes for alerts. See probes.py."""

from tests.security.probes import probe

_MOST_PAGES = 4
_FILTERS = [
    {"limit": 0},
    {"state": "pending"},
    {"severity": "warning,critical"},
    {"subscription": "s0"},
    {"subscription": "sunk0"},
    {"principal": "neighbour"},
    {"principal": "nobody"},
]


@probe("alerts")
async def alerts(reader, case):
    """It asks at rest, since load may show."""
    await reader.world.host.settle()
    assert "alerts" in await reader.ask("alerts")
    yield
    await reader.world.host.settle()
    answer = await reader.ask("alerts", limit=case.page_size)
    yield
    await reader.world.host.settle()
    for _ in range(_MOST_PAGES):
        if cursor := answer["nextCursor"]:
            answer = await reader.ask("alerts", limit=case.page_size, cursor=cursor)
    for filters in [{}, *_FILTERS]:
        await reader.ask("alerts", **filters)
