"""What a subscription gives to its readers."""

from collections.abc import Sequence
from typing import Any, Literal

import msgspec
from msgspec import Struct

from pipeline.access import EVERYTHING, Grants, union
from pipeline.entries import JsonObject, Resource

Kind = Literal["row", "late", "enter", "update", "leave", "ranking", "notice"]
Shown = Sequence[tuple[str | None, str | None]]
"""The workspace and type of each state of a resource that a delivery was made from."""


def shown_by(*resources: Resource | None) -> Shown:
    return [(resource.workspace_id, resource.type) for resource in resources if resource]


def sight_of(shown: Shown) -> Grants:
    """The least grants that allow all of these."""
    return union(
        EVERYTHING
        if workspace is None
        else Grants(workspaces={workspace: None if kind is None else frozenset({kind})})
        for workspace, kind in shown
    )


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
    cursor: str | None = None


decode_delivery = msgspec.json.Decoder(Delivery).decode
