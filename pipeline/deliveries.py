"""What a subscription gives to its readers."""

from typing import Any, Literal

from msgspec import Struct

from pipeline.entries import JsonObject

Kind = Literal["row", "late", "enter", "update", "leave", "ranking", "notice"]


class Delivery(Struct, rename="camel", omit_defaults=True, gc=False):
    delivery_id: str
    seq: int
    global_seq: int | None
    phase: Literal["replay", "live"]
    kind: Kind
    row: JsonObject | None = None
    key: Any = None
    rows: list[JsonObject] | None = None
    code: str | None = None
    message: str | None = None
    partial: bool = False
    subscription: str | None = None
