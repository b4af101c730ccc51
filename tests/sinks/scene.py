"""A host in the test's process, with sinks that the test controls."""

import asyncio
from contextlib import asynccontextmanager

from tailwatch.agents.host.shards.fate_reader import FateReader
from tailwatch.agents.sinks.base import Sink
from tailwatch.config.sinks import SinkSettings
from tailwatch.pipeline.access.grants import EVERYTHING
from tailwatch.pipeline.output.deliveries import decode_delivery
from tests.isolation.storing import hosting, send, until

SINK = 'sinks.s = { type = "file", path = "unused" }\n'


class Pager(Sink):
    """Raises `error` if that is set, and otherwise notes what it takes."""

    at_once, is_stream = 1, False

    def __init__(self, **settings):
        super().__init__(SinkSettings(max_backoff="10ms", **settings))
        self.error, self.taken = None, []

    async def send(self, outgoing):
        if self.error:
            raise self.error
        self.taken += (decode_delivery(each.delivery) for each in outgoing)

    @property
    def told(self):
        return [(each.kind, each.key) for each in self.taken]


class Scene:
    """Follows the subscription `v`."""

    def __init__(self, host, runner):
        self.host, self.runner, self.ledger = host, runner, runner.store.ledger

    async def send(self, *records):
        """Returns once the sinks have read the deliveries, and have nothing queued."""
        await send(self.host, *records)
        await until(lambda: not any(each.backlog for each in self.runner.sink_health().values()))

    async def deliveries(self, grants=EVERYTHING, **narrowing):
        """Oldest first."""
        node = self.host.node
        reader = FateReader(node, self.runner, node.replica.definitions["v"], grants, **narrowing)
        return (await reader.read(10_000, lambda: node.scheduler.turn(None)))[::-1]

    async def fates(self, **options):
        return [
            " ".join(
                filter(None, [each.kind, each.key, *(w for at in each.sinks for w in (at.fate, at.reason))])
            )
            for each in await self.deliveries(**options)
        ]

    async def until_fates(self, *expected):
        for _ in range(1000):
            if await self.fates() == list(expected):
                return
            await asyncio.sleep(0.01)
        assert (found := await self.fates()) == list(expected), found


@asynccontextmanager
async def scene(folder, configuration, sinks=None, **grants):
    async with hosting(folder, configuration, sinks, **grants) as (host, runner):
        await until(runner.sink_health)
        yield Scene(host, runner)


def hurry(monkeypatch):
    for module in ("upkeep", "pump"):
        monkeypatch.setattr(f"tailwatch.agents.sinks.dispatch.{module}.PERIOD_SECONDS", 0.01)
    monkeypatch.setattr("tailwatch.agents.sinks.dispatch.upkeep._BURST_QUIET_SECONDS", 0.1)
