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
    for number in range(len(case.queries)):
        await reader.replay("subscriptions.deliveries", name=f"s{number}")
    await reader.world.drain("file")
    for name in (*_NAMES, *(f"s{number}" for number in range(1, len(case.queries)))):
        first = await reader.ask("fates.list", name=name, limit=3)
        if cursor := first.get("nextCursor"):
            await reader.ask("fates.list", name=name, cursor=cursor)
    for resource in (*IDS, "session:secret", "session:moved"):
        await reader.ask("fates.list", name="s0", resource=resource)
