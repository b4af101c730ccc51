"""What the embedded core delivers for a log, in one process and with no fault."""

import asyncio
import json
import tempfile
from contextlib import AsyncExitStack, closing
from pathlib import Path
from typing import NamedTuple

from tailwatch.agents.host.node import Node
from tailwatch.agents.host.shards.runner import ShardRunner
from tailwatch.config.settings import Settings
from tailwatch.tables.log.batches import Append


class Reference(NamedTuple):
    deliveries: dict[str, list[dict]]
    """By subscription."""
    owed: list[dict[str, int]]
    """For each overtaking, how many deliveries each subscription had made by the position that it reached."""


def reference(log, overtakings=()):
    with tempfile.TemporaryDirectory(prefix="tailwatch-reference-") as folder:
        config = Path(folder) / "tailwatch.toml"
        config.write_text("shards = 1")
        return asyncio.run(_run(Settings.read(config), log, overtakings))


async def _run(settings, log, overtakings):
    async with AsyncExitStack() as stack:
        node = Node(settings, {}, "scratch")
        stack.push_async_callback(node.close)
        runner = ShardRunner(node, 0, stack.enter_context(closing(node.open_shard_store(0))))
        batches, owed = iter(log), []

        def append(through):
            while node.replica.head.global_seq < through and (packed := next(batches, None)):
                node.append(Append.unpacked(packed))

        async def work():
            while runner.shard.has_work:
                for principal in list(runner.shard.principals_behind):
                    runner.shard.step_behind(principal, float("inf"))
                await runner.take_turn()

        for reached, held, floor in overtakings:
            append(reached)
            await work()
            owed.append({name: len(made) for name, made in _stored(node, runner.store).items()})
            append(held)
            await work()
            append(floor + 1)
            while node.replica.trim(floor):
                pass
        append(float("inf"))
        await work()
        return Reference(_stored(node, runner.store), owed)


def _stored(node, store):
    stored = {}
    for definition in node.replica.definitions.values():
        deliveries = stored[definition.name] = []
        while run := store.run_after(definition.incarnation, len(deliveries)):
            deliveries += (json.loads(bytes(each)) for each in run.deliveries)
    return stored
