"""Encode values as keys that sort the way the language sorts the values, so the store does the sorting.

No key is a prefix of another, so keys can be concatenated. Equal values, such as 1 and 1.0, have equal keys.
"""

import math
import re
import struct
from functools import lru_cache

from tailwatch.pipeline.basics.values import Duration, Timestamp, Value, Version

NULL_KEY = b"\xfe"

_INVERTED = bytes(range(255, -1, -1))
_SIGN_BIT = 1 << 63
_EXACT = b"\x80"
_pack_float = struct.Struct(">d").pack
_PRERELEASES = ("alpha", "beta", "rc", "pre", "dev", "snapshot", "ec.", "0.nightly", "0.ci")
_pieces_of_build = re.compile(r"[0-9]+|[A-Za-z]+").findall


def order_key(value: Value) -> bytes:
    """The order is boolean, number, timestamp, string, duration, version, null.

    A list or an object sorts as null.
    """
    kind = type(value)
    if kind is str:
        return b"\x05" + text_key(value)
    if kind is int or kind is float:
        return b"\x03" + _number_key(value)
    if kind is bool:
        return b"\x02\x01" if value else b"\x02\x00"
    if kind is Timestamp:
        return b"\x04" + int_key(value)
    if kind is Duration:
        return b"\x06" + _number_key(value)
    if kind is Version:
        # Builds such as el9_0 and el9.0 compare as equal. Their spelling keeps them apart here, or else the
        # key that a group shows would depend on which of its members came first.
        return b"\x07" + version_key(value) + (text_key(value) if _is_vendor_build(value) else b"")
    return NULL_KEY


def descending_key(value: Value) -> bytes:
    """A key for the reverse order, in which null is still last."""
    key = order_key(value)
    return key if key is NULL_KEY else key.translate(_INVERTED)


def text_key(text: str) -> bytes:
    return text.encode().replace(b"\0", b"\0\xff") + b"\0\x01"


def int_key(number: int) -> bytes:
    """Encode a signed integer, such as a time or a global_seq, in eight bytes."""
    return (number + _SIGN_BIT).to_bytes(8)


def int_from_key(key: bytes) -> int:
    return int.from_bytes(key) - _SIGN_BIT


def prefix_end(prefix: bytes) -> bytes:
    """The least key that is greater than every key with this prefix."""
    stem = prefix.rstrip(b"\xff")
    return stem[:-1] + bytes([stem[-1] + 1])


def _number_key(number: float) -> bytes:
    """Encode the nearest float, then the remainder, so that large integers sort exactly."""
    try:
        nearest = number + 0.0  # also turns -0.0 into 0.0
        excess = int(number) - int(nearest)
    except OverflowError:
        nearest, excess = (math.inf if number > 0 else -math.inf), int(number)
    packed = _pack_float(nearest)
    key = packed.translate(_INVERTED) if nearest < 0 else bytes([packed[0] | 0x80]) + packed[1:]
    if not excess:
        return key + _EXACT
    magnitude = _sized(abs(excess).to_bytes((excess.bit_length() + 7) // 8))
    return key + (b"\x81" + magnitude if excess > 0 else b"\x7f" + magnitude.translate(_INVERTED))


def version_key(version: Version) -> bytes:
    """The key by which versions compare: pre-releases, then the release, then vendors' builds of it."""
    return (_remembered_key if len(version) < 64 else _version_key)(version)


def _version_key(version: Version) -> bytes:
    release, _, suffix = version.partition("-")
    key = b"".join(b"\x01" + _sized(part.encode()) for part in release.split(".")) + b"\x00"
    if not suffix:
        return key + b"\x03"
    if _is_vendor_build(version):
        return key + b"\x04" + _pieces_key(_pieces_of_build(suffix))
    return key + _pieces_key(suffix.split("."))


def _is_vendor_build(version: Version) -> bool:
    suffix = version.partition("-")[2]
    return suffix not in ("", "0") and not suffix.lower().startswith(_PRERELEASES)


def _pieces_key(pieces: list[str]) -> bytes:
    """Numbers come before text, and fewer pieces before more."""
    keys = (
        b"\x01" + _sized((piece.lstrip("0") or "0").encode())
        if piece.isdigit()
        else b"\x02" + text_key(piece)
        for piece in pieces
    )
    return b"".join(keys) + b"\x00"


_remembered_key = lru_cache(1024)(_version_key)


def _sized(digits: bytes) -> bytes:
    """Prefix the digits with their length, so that a longer number sorts after a shorter one."""
    return len(digits).to_bytes(4) + digits
