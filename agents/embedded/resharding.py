"""Give the embedded host's data the configured number of shards, before anything else runs.

The replica's mark `shards` is the number that the data has. The mark `moving_to` is set while keys are being
moved, and a start that finds it finishes that move first.
"""

import asyncio
import logging
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing

from tailwatch.agents.host.node import Node
from tailwatch.agents.host.resharding.folders import remove_other_shards
from tailwatch.agents.host.resharding.levelling import Leveller, fronts
from tailwatch.agents.host.resharding.moving import pages
from tailwatch.tables.log.replica import Replica
from tailwatch.tables.shards.shard_store import ShardStore
from tailwatch.tables.storage.faults import DamagedError
from tailwatch.tables.storage.formats import StorageError

log = logging.getLogger(__name__)


def check_not_moving(replica: Replica) -> None:
    if replica.mark("moving_to"):
        raise StorageError("a change of `shards` has not finished; start tailwatch serve, which finishes it")


async def reshard(node: Node) -> None:
    replica, settings = node.replica, node.settings
    while old := replica.mark("shards"):
        if not (new := replica.mark("moving_to")):
            remove_other_shards(settings.data_dir, old)
            if (new := settings.shards) == old:
                return
        log.info("changing from %d to %d shards", old, new)
        began, node.settings = time.monotonic(), settings.model_copy(update={"shards": old})
        with ExitStack() as stack:
            stack.callback(setattr, node, "settings", settings)
            stores = [stack.enter_context(closing(node.open_shard_store(n))) for n in range(max(old, new))]
            if not replica.mark("moving_to"):
                await _level(node, stores[:old])
                replica.set_marks(moving_to=new)
            await _move(stores, old, new)
        replica.set_marks(shards=new, moving_to=0)
        log.info("changed from %d to %d shards in %.1f s", old, new, time.monotonic() - began)


async def _level(node: Node, stores: Sequence[ShardStore]) -> None:
    while True:
        if (position := max(fronts(stores))) > node.replica.head.global_seq:
            raise DamagedError(node.replica.database.path, "it ends before what a shard has read")
        for number, store in enumerate(stores):
            await (await Leveller.supervised(node, number, store)).advance(position)
        if len(fronts(stores)) == 1:
            return


async def _move(stores: Sequence[ShardStore], old: int, new: int) -> None:
    for page in pages(stores, old, new):
        # No write spans two databases, so a key is deleted only once its copy is on disk.
        for is_deletion in (False, True):
            for number, writes in page.items():
                if some := [each for each in writes if (each[1] is None) == is_deletion]:
                    stores[number].write(some, ())
        await asyncio.sleep(0)
    for store in stores[:new]:
        await asyncio.to_thread(store.finish_move())
