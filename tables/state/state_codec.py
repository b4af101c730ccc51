"""Encode operator state as MessagePack, with extensions for the language's types and big integers."""

from typing import Any

import msgspec
from msgspec.msgpack import Ext

from tailwatch.pipeline.basics.values import Duration, Timestamp, Version

_TIMESTAMP, _DURATION, _VERSION, _BIG_INTEGER = 1, 2, 3, 4


def _extend(value: Any) -> Ext:
    if type(value) is Timestamp:
        return Ext(_TIMESTAMP, value.to_bytes(8, signed=True))
    if type(value) is Duration:
        return Ext(_DURATION, value.hex().encode())
    if type(value) is Version:
        return Ext(_VERSION, value.encode())
    raise NotImplementedError(type(value))


def _restore(code: int, data: memoryview) -> Any:
    if code == _DURATION:
        return Duration(float.fromhex(str(data, "ascii")))
    if code == _VERSION:
        return Version(str(data, "ascii"))
    number = int.from_bytes(data, signed=True)
    return Timestamp(number) if code == _TIMESTAMP else number


_encode = msgspec.msgpack.Encoder(enc_hook=_extend).encode
decode_state = msgspec.msgpack.Decoder(ext_hook=_restore).decode


def encode_state(value: Any) -> bytes:
    try:
        return _encode(value)
    except OverflowError:
        return _encode(_extend_big_integers(value))


def _extend_big_integers(value: Any) -> Any:
    if type(value) in (list, tuple):
        return [_extend_big_integers(item) for item in value]
    if type(value) is dict:
        return {key: _extend_big_integers(item) for key, item in value.items()}
    if type(value) is int and value.bit_length() > 63:
        return Ext(_BIG_INTEGER, value.to_bytes(value.bit_length() // 8 + 1, signed=True))
    return value
