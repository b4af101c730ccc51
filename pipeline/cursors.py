"""Places in a stream or a result, sealed so that they tell nothing and cannot be altered or moved."""

from collections.abc import Callable
from typing import ClassVar, TypeVar

import msgspec
from msgspec import Struct

from pipeline.errors import TailwatchError
from pipeline.keyring import VERSION, Keyring, version_of

KEY_PREFIX_BYTES = 72
SALT_BYTES = 8
_GRANTS_BYTES = 8
_encode = msgspec.msgpack.Encoder().encode


class Mark(Struct, array_like=True, frozen=True):
    padded_to: ClassVar[int] = 90
    """So that every cursor of a kind has one length."""


class FeedMark(Mark, frozen=True):
    """A place in an ad-hoc subscription."""

    incarnation: bytes
    began: int
    began_clock: int
    position: int
    clock: int
    in_snapshot: bool
    seq_at_position: int
    """How many deliveries the entries up to `position` made."""
    seq: int
    """The last one that was sent. One entry can make many."""


class DeliveryMark(Mark, frozen=True):
    """A place in a durable subscription's deliveries."""

    incarnation: str
    seq: int
    withheld_from: int | None = None
    joined_late: bool = False
    """Whether the reader began after the first delivery."""


class PageMark(Mark, frozen=True):
    """A place in the result of a one-off query."""

    padded_to = 150
    began: int
    as_of: int
    served: int = 0
    after: bytes = b""
    """The beginning of the last served row's key."""
    ties: int = 0
    """How many rows that were served have a key that begins so."""


M = TypeVar("M", bound=Mark)


class Cursors:
    """Seals places for one principal's one question, under its present grants."""

    def __init__(self, keyring: Callable[[], Keyring], asked: bytes, grants_digest: bytes) -> None:
        """The keyring is asked for each time, since a stream may outlive a key."""
        self._keyring, self._asked = keyring, asked
        self._grants = grants_digest[:_GRANTS_BYTES]

    def under(self, grants_digest: bytes) -> "Cursors":
        return Cursors(self._keyring, self._asked, grants_digest)

    def seal(self, mark: Mark, salt: bytes = bytes(SALT_BYTES)) -> str:
        """With a random salt, nobody can tell from two cursors whether the log moved between them."""
        packed = _encode(mark)
        plain = self._grants + salt + bytes([len(packed)]) + packed
        return self._keyring().seal(plain.ljust(mark.padded_to, b"\0"), self._context(type(mark)))

    def open(self, cursor: str, kind: type[M]) -> tuple[M, bool]:
        """The place, and whether the grants are still those that it was sealed under."""
        plain = self._keyring().open(cursor, self._context(kind))
        if plain is None:
            newer = ", or is from a newer Tailwatch" if version_of(cursor) > VERSION else ""
            message = (
                f"the cursor is altered, or belongs to another query, parameters, principal or key{newer}"
            )
            raise TailwatchError("cursor_mismatch", message)
        body = plain[_GRANTS_BYTES + SALT_BYTES :]
        return msgspec.msgpack.decode(body[1 : 1 + body[0]], type=kind), plain.startswith(self._grants)

    def _context(self, kind: type[Mark]) -> bytes:
        return _PURPOSES[kind] + self._asked


_PURPOSES: dict[type[Mark], bytes] = {FeedMark: b"feed ", DeliveryMark: b"deliveries ", PageMark: b"page "}


def delivery_cursors(
    keyring: Callable[[], Keyring], key: str, principal: str | None, grants_digest: bytes
) -> Cursors:
    return Cursors(keyring, _encode([key, principal]), grants_digest)
