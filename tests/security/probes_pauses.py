"""The noninterference probes of the routes for pauses and fates. See probes.py."""

from tests.properties.streams import IDS
from tests.security.probes import probe

_NAMES = ("s0", "missing", "ops%2Fs0")
_WINDOW = {"for": "1000d", "labels": {"key": "no such row"}, "comment": "an upgrade"}


@probe("pauses.add")
async def add(reader, case):
    yield
    for name in _NAMES:
        await reader.ask("pauses.add", _WINDOW, name)
    await reader.ask("pauses.add", {"labels": {"unknown": "x"}}, "s0")


@probe("pauses.list")
async def listing(reader, case):
    yield
    yield
    for name in _NAMES:
        await reader.ask("pauses.list", name=name)


@probe("pauses.end")
async def end(reader, case):
    yield
    for name in _NAMES:
        await reader.ask("pauses.end", name=name)


@probe("fates.list")
async def fates(reader, case):
    yield
    yield
    names = [f"s{number}" for number in range(0, len(case.queries), 3)]
    for name in names:
        await reader.replay("subscriptions.deliveries", name=name)
    await reader.world.drain("file")
    for name in (*names, *_NAMES[1:]):
        first = await reader.ask("fates.list", name=name, limit=3)
        if cursor := first.get("nextCursor"):
            await reader.ask("fates.list", name=name, cursor=cursor, limit=10)
    for resource in (*IDS, "session:secret", "session:moved"):
        await reader.ask("fates.list", name="s0", resource=resource)
