"""The noninterference probes of the routes for pauses and fates. See probes.py."""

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
