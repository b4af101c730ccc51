"""Compile a shard's long queries in a thread, so that its front need not wait for them."""

import asyncio
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from tailwatch.agents.host.background import may_compile_slowly
from tailwatch.agents.host.node import Node
from tailwatch.pipeline.log.entries import Definition
from tailwatch.pipeline.shards.member import Member, program_of

if TYPE_CHECKING:
    from tailwatch.agents.host.shard_runner import ShardRunner

_RETRY_SECONDS = 0.05


def compiles_slowly(definition: Definition) -> bool:
    """The configuration's subscriptions are the operator's own, and may be thousands."""
    if definition.configured:
        return False
    size = len(definition.query) + len(repr(definition.parameters))
    return bool(definition.sealed) or may_compile_slowly(definition.query, size)


async def compile_and_start(node: Node, runner: "ShardRunner", member: Member) -> None:
    """After an error, or in a careful run, the shard compiles it itself, and handles what goes wrong."""
    shard, definition = runner.shard, member.definition

    def compile_if_wanted(secrets: dict[str, object]) -> None:
        if member in shard.compiling:
            member.keep_program(
                definition, program_of(definition, secrets, node.settings.limits.for_queries())
            )

    if not shard.buffer.supervisor.is_careful:
        with suppress(Exception):
            secrets = node.unseal(definition) if definition.sealed else {}
            await node.background.run(definition.principal or "", partial(compile_if_wanted, secrets))
    while shard.unread < 0:
        await asyncio.sleep(_RETRY_SECONDS)
    async with runner.between_checkpoints:
        shard.start_compiled(member)
