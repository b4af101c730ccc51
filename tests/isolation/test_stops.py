"""A stop is obeyed at once, wherever its subscription is, and its record does not last for ever."""

import asyncio
from contextlib import closing

from msgspec.structs import replace

from tailwatch.agents.embedded.host import LocalWriter
from tailwatch.agents.host.node import Node
from tailwatch.agents.host.sequencing.registrar import Registrar
from tailwatch.agents.host.shards.runner import ShardRunner
from tailwatch.config.settings import Settings
from tailwatch.pipeline.access.grants import EVERYTHING, NOTHING
from tailwatch.pipeline.log.entries import Definition
from tailwatch.pipeline.sequencing.commands import Delete, Halt, Put, decide
from tests.support.records import change

COPY = Definition("copy", "alice", "from events", {}, "earliest", (), EVERYTHING, configured=False)


def run(tmp_path, story):
    async def main():
        (tmp_path / "tailwatch.toml").write_text("shards = 1")
        node = Node(Settings.read(tmp_path / "tailwatch.toml"), {}, "scratch")
        writer = LocalWriter(node)

        async def command(*commands):
            async with writer.drafting() as draft:
                decide(draft, commands, node.replica, 10)

        async with writer.drafting() as draft:
            draft.add([change(f"r{number}") for number in range(200)])
        await command(Put("1", COPY))
        try:
            await story(node, writer, command)
        finally:
            await node.close()

    asyncio.run(main())


def test_it_waits_neither_for_a_replay_nor_behind_a_change_of_grants(tmp_path):
    async def story(node, _, command):
        await command(Put("2", replace(COPY, grants=NOTHING)))
        with closing(node.open_shard_store(0)) as store:
            shard = (await ShardRunner.supervised(node, 0, store)).shard
            while shard.unread:
                shard.step_front(float("inf"), is_metered=False)
            member = shard.members[COPY.key]
            assert (member.stage, len(member.progress.changes)) == ("behind", 1)
            await command(Halt("3", COPY.key, "enough"))
            while shard.principals_behind:
                shard.step_behind("alice", float("inf"))
            assert [(each.kind, each.message) for _, each in shard.buffer.pending] == [("notice", "enough")]
            assert (member.stage, member.definition.grants) == ("stopped", NOTHING)

    run(tmp_path, story)


def test_its_record_goes_once_neither_the_subscription_nor_the_log_has_it(tmp_path):
    async def story(node, writer, command):
        kept, replica = replace(COPY, name="kept"), node.replica
        await command(Put("2", kept), Halt("3", kept.key, "enough"), Delete("4", COPY.key, "gone"))
        await Registrar(writer)._expire_stops()
        assert replica.stops.keys() == {COPY.key, kept.key}
        for _ in range(2):
            async with writer.drafting() as draft:
                draft.tick(draft.wall)
        while replica.trim(replica.head.global_seq - 1):
            pass
        await Registrar(writer)._expire_stops()
        replica.reload()
        assert replica.stops.keys() == {kept.key}

    run(tmp_path, story)
