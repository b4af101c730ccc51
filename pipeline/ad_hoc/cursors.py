"""Cursors let a reader resume a stream, or fetch the next page of a result, on any worker.

A *mark* says where the reader is. A cursor is a mark that has been padded to a fixed length and encrypted, so
it reveals nothing about hidden entries and cannot be altered. Its plain text is:

    the start of the grants' digest, a salt, the length of the mark, the mark as MessagePack, padding

The kind of mark, the request and the latest restore are the encryption's context. So a cursor opens only for
the same principal and the same request. After a restore, positions are used again. An older cursor is then
accepted only if the backup contained its mark.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import ClassVar, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.log.keyring import VERSION, Keyring, version_of
from tailwatch.pipeline.log.restores import Restore

KEY_PREFIX_BYTES = 72
SALT_BYTES = 8
_GRANTS_BYTES = 8


class Mark(Struct, array_like=True, frozen=True):
    """Where a reader is. Its fields are stored in cursors by position."""

    padded_to: ClassVar[int] = 90
    """The length of the plain text, which is the same for every cursor of a kind."""

    def is_lost_in(self, restore: Restore) -> bool:
        """Whether this mark, which was made before the restore, lies beyond the end of the backup."""
        raise NotImplementedError


class FeedMark(Mark, frozen=True):
    """Where a reader is in an ad-hoc subscription."""

    padded_to = 99
    incarnation: bytes
    began: int
    """The earliest position that its state is built from."""
    began_clock: int
    position: int
    clock: int
    in_snapshot: bool
    seq_at_position: int
    """How many deliveries the entries up to `position` made."""
    seq: int
    """The seq of the last delivery that was sent. One entry can make many."""
    since: int | None = None
    """When the subscription began. By default, at `began_clock`."""
    start: int | None = None
    """The position at which it began, if its state depends on all that has happened since."""

    def is_lost_in(self, restore: Restore) -> bool:
        is_within_the_next_entry = self.seq > self.seq_at_position and not self.in_snapshot
        return self.position + is_within_the_next_entry > restore.global_seq


class DeliveryMark(Mark, frozen=True):
    """Where a reader is in a durable subscription's deliveries."""

    incarnation: str
    seq: int
    stretch_start: int | None = None
    """The first seq of the stretch that the reader is in, if any; see `subscriptions/recheck.py`."""
    in_doubt: bool = False
    """Whether the reader may have missed rows before this mark."""
    stretch_end: int = 0

    def is_lost_in(self, restore: Restore) -> bool:
        return max(self.seq, self.stretch_end) > restore.delivered.get(self.incarnation, 0)

    def at_end_of(self, restore: Restore) -> "DeliveryMark":
        last = min(self.seq, restore.delivered.get(self.incarnation, 0))
        return replace(self.under_other_grants(), seq=last)

    def under_other_grants(self) -> "DeliveryMark":
        """Leave the stretch, because what the old grants withheld cannot be worked out under new ones."""
        return DeliveryMark(
            self.incarnation, self.seq, in_doubt=self.in_doubt or self.stretch_start is not None
        )


class PageMark(Mark, frozen=True):
    """Where a reader is in the result of a one-off query."""

    padded_to = 150
    began: int
    as_of: int
    served: int = 0
    after: bytes = b""
    """The key of the last row that was served, cut to `KEY_PREFIX_BYTES`."""
    ties: int = 0
    """How many of the served rows have a key with that prefix."""
    time: int | None = None
    """The request's `asOf`, if it had one."""
    clock: int | None = None
    """With `asOf`, the log's clock at that time. Without it, the clock is that of the position `as_of`."""

    def is_lost_in(self, restore: Restore) -> bool:
        return self.as_of > restore.global_seq


M = TypeVar("M", bound=Mark)


class Cursors:
    """Seals and opens the cursors of one request of one principal, under its present grants."""

    def __init__(self, keyring: Callable[[], Keyring], asked: bytes, grants_digest: bytes) -> None:
        """`asked` identifies the request. `keyring` is a function, because a stream may outlive a key."""
        self._keyring, self._asked = keyring, asked
        self._grants = grants_digest[:_GRANTS_BYTES]

    def under(self, grants_digest: bytes) -> "Cursors":
        return Cursors(self._keyring, self._asked, grants_digest)

    def seal(self, mark: Mark, salt: bytes = bytes(SALT_BYTES)) -> str:
        """With a random salt, nobody can tell from two cursors whether the log moved between them."""
        keyring, packed = self._keyring(), msgspec.msgpack.encode(mark)
        plain = self._grants + salt + bytes([len(packed)]) + packed
        context = self._context(type(mark), keyring.restores[-1] if keyring.restores else None)
        return keyring.seal(plain.ljust(mark.padded_to, b"\0"), context)

    def open(self, cursor: str, kind: type[M]) -> tuple[M, bool]:
        """Return the mark, and whether the grants are still those that it was sealed under."""
        plain, next_restore = self._decrypt(cursor, kind)
        grants, body = plain[:_GRANTS_BYTES], plain[_GRANTS_BYTES + SALT_BYTES :]
        mark = msgspec.msgpack.decode(body[1 : 1 + body[0]], type=kind)
        if next_restore and mark.is_lost_in(next_restore):
            raise self.under(grants)._refusal_of_lost(mark, next_restore)
        return mark, grants == self._grants

    def _decrypt(self, cursor: str, kind: type[Mark]) -> tuple[bytes, Restore | None]:
        """Return the plain text, and the first restore since the cursor was sealed, if any."""
        keyring = self._keyring()
        for last_restore, next_restore in pairwise([None, *keyring.restores, None]):
            if plain := keyring.open(cursor, self._context(kind, last_restore)):
                return plain, next_restore
        newer = ", or is from a newer Tailwatch" if version_of(cursor) > VERSION else ""
        message = f"the cursor is altered, or belongs to another query, parameters, principal or key{newer}"
        raise TailwatchError("cursor_mismatch", message)

    def _refusal_of_lost(self, mark: Mark, restore: Restore) -> TailwatchError:
        instead = self.seal(mark.at_end_of(restore)) if isinstance(mark, DeliveryMark) else None
        advice = "go on from the cursor in this error" if instead else "start again without it"
        message = f"{restore.describe()}, and the cursor is from after that; {advice}"
        return TailwatchError("cursor_mismatch", message, cursor=instead)

    def _context(self, kind: type[Mark], last_restore: Restore | None) -> bytes:
        return _PURPOSES[kind] + self._asked + (last_restore.salt if last_restore else b"")


_PURPOSES: dict[type[Mark], bytes] = {FeedMark: b"feed ", DeliveryMark: b"deliveries ", PageMark: b"page "}


def delivery_cursors(
    keyring: Callable[[], Keyring], key: str, principal: str | None, grants_digest: bytes
) -> Cursors:
    return Cursors(keyring, msgspec.msgpack.encode([key, principal]), grants_digest)
