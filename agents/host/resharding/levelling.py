"""Bring the fronts of all shards to one position, so that their subscriptions can be dealt out anew.

A subscription that is behind, loading or waiting stays as it is, since its progress says where it is.
"""

import asyncio
from collections.abc import Sequence

from tailwatch.agents.host.restored import announce
from tailwatch.agents.host.shards.runner import ShardRunner
from tailwatch.pipeline.shards.shard import POSITION
from tailwatch.tables.shards.shard_store import ShardStore
from tailwatch.tables.state.state_codec import decode_state


def fronts(stores: Sequence[ShardStore]) -> set[int]:
    """The positions that these shards' fronts had at their last checkpoints."""
    stored = (store.state_table.get(POSITION) for store in stores)
    return {decode_state(each) if each else 0 for each in stored}


class Leveller(ShardRunner):
    """Moves only a shard's front. Its deliveries are stored as usual, but no sink is fed."""

    async def advance(self, position: int) -> None:
        """Go to a position that the replica has, and commit.

        If retention has passed the front, it goes to the end of the log instead. So check `fronts` again.
        """
        if restores := self._node.replica.restores:
            announce(restores[-1], self.shard, self.store)
        self.shard.last_entry = position
        while self.shard.unread > 0:
            await self.take_turn()
            await asyncio.sleep(0)
        await self._checkpoint(is_last=True)
        self.store.reload()  # frees its cache
