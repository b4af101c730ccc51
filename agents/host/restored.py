"""Tell a restored store's readers of the restore, and keep new delivery ids apart from the lost ones."""

from collections.abc import Mapping, Sequence
from hashlib import blake2b
from pathlib import Path

from tailwatch.agents.sinks.dispatch.lost_history import note_lost_history
from tailwatch.pipeline.log.restores import Restore
from tailwatch.pipeline.output.deliveries import Delivery
from tailwatch.pipeline.shards.shard import Shard
from tailwatch.pipeline.subscriptions.subscription import Channel
from tailwatch.tables.shards.delivery_log import Budgets
from tailwatch.tables.shards.shard_store import Checkpoint, ShardStore
from tailwatch.tables.storage.database import Durability

ANNOUNCED = b"\xffrestored"


class RestoredShardStore(ShardStore):
    """Salts delivery ids. A restore reuses seqs, and receivers would drop ids that they have seen."""

    def __init__(self, path: Path, durability: Durability, budgets: Budgets, restore: Restore) -> None:
        super().__init__(path, durability, budgets)
        self._salt = restore.salt

    def prepare(self, deliveries: Mapping[Channel, Sequence[Delivery]], wall: int) -> Checkpoint:
        for of_one in deliveries.values():
            for each in of_one:
                salted = blake2b(each.delivery_id.encode(), digest_size=16, key=self._salt)
                each.delivery_id = salted.hexdigest()
        return super().prepare(deliveries, wall)


def announce(restore: Restore, shard: Shard, store: ShardStore) -> None:
    """Give each subscription a `restored` notice, once. One checkpoint stores the notices and that fact."""
    if store.state.get(ANNOUNCED) != restore.salt:
        store.state.put(ANNOUNCED, restore.salt)
        message = f"{restore.describe()}; what was delivered after that is void, and seq goes on from here"
        for member in shard.members.values():
            member.channel.notify("restored", message)
            member.save_progress()
            note_lost_history(store.ledger, member, member.definition.sinks, "restored")
