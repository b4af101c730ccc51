"""Keep a restored store's cursors and delivery ids apart from those that were given out after its backup."""

from collections.abc import Mapping, Sequence
from hashlib import blake2b
from pathlib import Path

import msgspec

from pipeline.cursors import SALT_BYTES, Cursors, DeliveryMark, FeedMark, PageMark
from pipeline.deliveries import Delivery
from pipeline.errors import TailwatchError
from pipeline.keyring import Keyring
from pipeline.restores import Restore
from pipeline.shard import Shard
from pipeline.subscription import Channel
from pipeline.times import format_time
from tables.database import Durability
from tables.shard_store import Checkpoint, ShardStore

_ANNOUNCED = b"\xffrestored"
_MARK_BEGINS = 8 + SALT_BYTES + 1
_MARKS: dict[bytes, type[FeedMark | DeliveryMark | PageMark]] = {
    b"feed": FeedMark,
    b"deliveries": DeliveryMark,
    b"page": PageMark,
}


class RestoredKeyring(Keyring):
    """A cursor from before a restore opens only if the backup held its place."""

    def __init__(self, keys: Sequence[tuple[str, bytes]], restores: Sequence[Restore]) -> None:
        super().__init__(keys)
        self._restores = restores

    def seal(self, plain: bytes, context: bytes) -> str:
        is_cursor = context.partition(b" ")[0] in _MARKS
        return super().seal(plain, context + self._restores[-1].salt if is_cursor else context)

    def open(self, token: str, context: bytes) -> bytes | None:
        if context.partition(b" ")[0] not in _MARKS:
            return super().open(token, context)
        salts = [b"", *(each.salt for each in self._restores)]
        for salt, ended_by in zip(salts, [*self._restores, None], strict=True):
            if plain := super().open(token, context + salt):
                if ended_by:
                    self._check_place(plain, context, ended_by)
                return plain
        return None

    def _check_place(self, plain: bytes, context: bytes, restore: Restore) -> None:
        purpose, _, asked = context.partition(b" ")
        packed = plain[_MARK_BEGINS : _MARK_BEGINS + plain[_MARK_BEGINS - 1]]
        mark, instead = msgspec.msgpack.decode(packed, type=_MARKS[purpose]), None
        if isinstance(mark, DeliveryMark):
            last = restore.delivered.get(mark.incarnation, 0)
            is_lost = mark.seq > last
            withheld = mark.withheld_from if (mark.withheld_from or 0) <= last else None
            at_backup = DeliveryMark(mark.incarnation, last, withheld, mark.joined_late)
            instead = Cursors(lambda: self, asked, plain).seal(at_backup)
        elif isinstance(mark, FeedMark):
            # Within an entry's deliveries, it has seen part of the entry after its position.
            is_lost = mark.position + (mark.seq > mark.seq_at_position and not mark.in_snapshot) > restore.seq
        else:
            is_lost = mark.as_of > restore.seq
        if is_lost:
            advice = "go on from the cursor in this error" if instead else "start again without it"
            message = f"{_what_happened(restore)}, and the cursor is from after that; {advice}"
            raise TailwatchError("cursor_mismatch", message, cursor=instead)


class RestoredShardStore(ShardStore):
    """A receiver drops an id that it has seen, so a seq that is given again must not bring its old id."""

    def __init__(self, path: Path, durability: Durability, restore: Restore) -> None:
        super().__init__(path, durability)
        self._salt = restore.salt

    def prepare(self, deliveries: Mapping[Channel, Sequence[Delivery]], wall: int) -> Checkpoint:
        for of_one in deliveries.values():
            for each in of_one:
                each.delivery_id = blake2b(
                    each.delivery_id.encode(), digest_size=16, key=self._salt
                ).hexdigest()
        return super().prepare(deliveries, wall)


def announce(restore: Restore, shard: Shard, store: ShardStore) -> None:
    """Once: the note that it was done goes into the same checkpoint as the notices."""
    if store.state.get(_ANNOUNCED) != restore.salt:
        store.state.put(_ANNOUNCED, restore.salt)
        for member in shard.members.values():
            message = (
                f"{_what_happened(restore)}; what was delivered after that is void, and seq goes on from here"
            )
            member.channel.notify("restored", message)
            member.save_progress()


def _what_happened(restore: Restore) -> str:
    return f"the store was restored from a backup of {format_time(restore.made_at)}"
