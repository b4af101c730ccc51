"""Undo what Kafka Connect's converters do to keys, headers and values."""

import re
from itertools import accumulate
from typing import Any

import msgspec
from msgspec import Raw, Struct

from tailwatch.pipeline.decoding.records import MAX_NESTING, UnreadableError, excerpt

_MAX_LAYERS = 4
_ABSENT = Raw()
BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_ESCAPE = re.compile(rb"\\.", re.DOTALL)
_NOT_BRACKETS = bytes(set(range(256)) - set(b"{}[]"))
_DEPTH_CHANGE = {ord("{"): 1, ord("["): 1, ord("}"): -1, ord("]"): -1}


class _Layer(Struct, gc=False):
    """Enough of an object to tell a wrapper from what it wraps. The schema is skipped unread."""

    payload: Raw = _ABSENT
    type: Raw = _ABSENT
    schemaVersion: Raw = _ABSENT


_read_layer = msgspec.json.Decoder(_Layer | str | None).decode
_read_any = msgspec.json.Decoder().decode


def unwrap_value(value: bytes) -> tuple[bytes | None, bool]:
    """Return a value's innermost JSON object (None for null), and whether it is an agent-session event."""
    value = value.removeprefix(BYTE_ORDER_MARK)
    for _ in range(_MAX_LAYERS):
        try:
            layer = _read_layer(value)
        except msgspec.ValidationError:
            raise UnreadableError("the value is not a JSON object") from None
        except (msgspec.DecodeError, UnicodeError) as error:
            raise UnreadableError(_explain_not_json(value, error)) from None
        if layer is None:
            return None, False
        if isinstance(layer, str):
            value = layer.encode()
        elif layer.payload and not (layer.type or layer.schemaVersion):
            value = bytes(layer.payload)
        else:
            check_nesting(value)
            return value, bool(layer.schemaVersion)
    raise UnreadableError(f"the value is wrapped or encoded more than {_MAX_LAYERS - 1} times")


def refuse_other_wrappers(value: bytes) -> None:
    """Reject a value that has other fields beside an empty `payload`, since skipping it would lose them."""
    layer = _read_any(value.removeprefix(BYTE_ORDER_MARK))
    while isinstance(layer, str) or (isinstance(layer, dict) and "payload" in layer):
        if isinstance(layer, str):
            layer = _read_any(layer)
        elif others := sorted(layer.keys() - {"schema", "payload"}):
            raise UnreadableError(
                f"the value is not Kessel's: it has {excerpt(others[0])} beside a `payload` with no event"
            )
        else:
            layer = layer["payload"]


def unwrap_text(raw: bytes | None, what: str) -> str | None:
    """The text of a key or header, whether bare, quoted or wrapped. None if it is empty."""
    if not raw:
        return None
    try:
        text = raw.decode()
    except UnicodeError:
        raise UnreadableError(f"the {what} is not UTF-8 text") from None
    if text[0] not in '"{\0S':
        return text
    if text[0] == "\0" or text.startswith("Struct{"):
        raise UnreadableError(f"the {what} is Avro or Struct{{...}} text, not a string")
    for _ in range(_MAX_LAYERS):
        if text[0] not in '"{':
            break
        try:
            inner: Any = _read_any(text)
        except msgspec.DecodeError:
            break
        if isinstance(inner, dict):
            inner = inner.get("payload", inner)
        if inner is None or inner == "":
            return None
        if type(inner) not in (str, int):
            raise UnreadableError(f"the {what} is JSON, but not a string")
        text = str(inner)
    return text


def _explain_not_json(value: bytes, error: Exception) -> str:
    if value.startswith(b"\0"):
        return "the value has Avro framing; set the connector's value.converter to JsonConverter"
    if value.startswith(b"Struct{"):
        return "the value is Struct{...} text; set the connector's value.converter to JsonConverter"
    return f"broken JSON: {error}"


def check_nesting(json: bytes) -> None:
    if json.count(b"{") + json.count(b"[") <= MAX_NESTING:
        return
    outside_strings = b"".join(_ESCAPE.sub(b"", json).split(b'"')[::2])
    brackets = outside_strings.translate(None, _NOT_BRACKETS)
    if max(accumulate(map(_DEPTH_CHANGE.__getitem__, brackets)), default=0) > MAX_NESTING:
        raise UnreadableError(f"the value nests deeper than {MAX_NESTING} levels")
