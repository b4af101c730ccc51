"""What a host does about very many subscriptions or events at once."""

import asyncio
import time
from contextlib import closing

import pytest
from msgspec.structs import replace

from tailwatch.agents.embedded.host import LocalWriter
from tailwatch.agents.host.node import Node
from tailwatch.agents.host.shards import retention, runner
from tailwatch.config.settings import Settings
from tailwatch.pipeline.access.grants import EVERYTHING
from tailwatch.pipeline.log.entries import Definition
from tests.support.records import change

COPY = Definition("copy", "alice", "from events", {}, "earliest", (), EVERYTHING)


def run(tmp_path, story, settings=""):
    async def main():
        (tmp_path / "tailwatch.toml").write_text(f"shards = 1\n{settings}")
        node = Node(Settings.read(tmp_path / "tailwatch.toml"), {}, "scratch")
        try:
            await story(node, LocalWriter(node))
        finally:
            await node.close()

    asyncio.run(main())


def test_backlogs_sleep_while_the_front_takes_in_many_definitions(tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "_LONGEST_TURN", 0.001)
    crowd, idle_steps = [replace(COPY, name=f"copy-{n}", principal=f"team-{n}") for n in range(400)], []

    async def story(node, writer):
        async with writer.drafting() as draft:
            draft.configure(crowd, {}, b"nonce")
        with closing(node.open_shard_store(0)) as store:
            driver = runner.ShardRunner(node, 0, store)
            step = driver.shard.step_behind

            def counted(principal, ends_at):
                idle_steps.extend([principal] * driver.shard.is_defining)
                return step(principal, ends_at)

            driver.shard.step_behind = counted
            async with driver.running({}):
                async for _ in driver.turns(lambda: driver.shard.has_work):
                    await driver.take_turn()
            assert [member.stage for member in driver.shard.members.values()] == ["front"] * len(crowd)

    run(tmp_path, story)
    assert 0 < len(idle_steps) == len(set(idle_steps))


@pytest.mark.parametrize(("grace_entries", "floor"), [(100, 600), (1000, 0)])
def test_a_log_far_over_its_size_is_trimmed_without_grace(tmp_path, monkeypatch, grace_entries, floor):
    monkeypatch.setattr(retention, "_LEAST_GRACE_ENTRIES", grace_entries)

    async def story(node, writer):
        for batch in range(8):
            async with writer.drafting() as draft:
                draft.add([change(f"r{batch}-{number}") for number in range(100)])
        keeper = retention.Retention(node, {})
        while keeper.enforce(time.monotonic()):
            pass
        assert (node.replica.earliest, node.replica.floor) == (700, floor)

    run(tmp_path, story, "[retention]\nlog_bytes = 1")
