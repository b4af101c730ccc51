"""The sequencer waits while a shard commits deliveries, but never for long."""

import asyncio

import pytest

from tailwatch.agents.host import right_of_way
from tailwatch.agents.host.right_of_way import RightOfWay

pytestmark = pytest.mark.anyio


async def order_of_steps(commit):
    """A shard is woken just before the sequencer gives way, as a new batch wakes it."""
    way, steps = RightOfWay(), []

    async def shard():
        with way.held():
            await commit()
            steps.append("committed")

    task = asyncio.create_task(shard())
    await way.give()
    steps.append("next batch")
    task.cancel()
    return steps


async def test_the_next_batch_waits_for_a_commit(monkeypatch):
    monkeypatch.setattr(right_of_way, "_LONGEST_WAIT_SECONDS", 60)
    assert await order_of_steps(lambda: asyncio.sleep(0.05)) == ["committed", "next batch"]


async def test_a_commit_that_hangs_does_not_stop_the_log():
    assert await order_of_steps(asyncio.Event().wait) == ["next batch"]
