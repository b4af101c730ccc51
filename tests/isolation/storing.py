"""An embedded host in the test's own process, so that a test can look into its shard's store."""

import asyncio
import json
from contextlib import asynccontextmanager

from tailwatch.agents.embedded.host import EmbeddedHost
from tailwatch.agents.sinks.kinds.registry import make_sinks
from tailwatch.config.settings import Settings
from tailwatch.config.subscriptions import configured_definitions
from tests.support.site import GRANTS, policy_text


def subscription(name, principal, query, sinks=()):
    return f"""
        [subscriptions.{name}]
        principal = "{principal}"
        query = '{query}'
        start = "earliest"
        sinks = {list(sinks)!r}
    """


@asynccontextmanager
async def hosting(folder, configuration, sinks=None, shards=1, **grants):
    """Yields the host, and the runner of its first shard."""
    (folder / "policy.toml").write_text(policy_text(GRANTS | grants))
    (folder / "tailwatch.toml").write_text(f'policy = "policy.toml"\nshards = {shards}\n{configuration}')
    settings = Settings.read(folder / "tailwatch.toml")
    host = EmbeddedHost(settings, make_sinks(settings) if sinks is None else sinks, "process")
    async with asyncio.timeout(120), host.running(configured_definitions(settings)):
        await until(lambda: len(host.shards) == shards)
        yield host, host.shards[0]


async def until(look):
    while not look():
        await asyncio.sleep(0.01)


async def send(host, *records):
    """Returns once their deliveries are stored."""
    await host.ingest(records)
    await host.settle()
    for runner in host.shards.values():
        await runner.checkpointed()


def readable(store, incarnation):
    """Each retained delivery."""
    seq = 0
    while run := store.run_after(incarnation, seq):
        yield from (json.loads(bytes(each)) for each in run.deliveries[max(0, seq + 1 - run.first_seq) :])
        seq = run.last_seq
