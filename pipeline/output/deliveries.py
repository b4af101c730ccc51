"""Deliveries, and the note of what each was made from, by which access is checked again later."""

from collections.abc import Sequence
from typing import Any, Literal

import msgspec
from msgspec import Struct

from tailwatch.pipeline.access.grants import EVERYTHING, Grants, union
from tailwatch.pipeline.log.entries import Event, JsonObject, Resource
from tailwatch.pipeline.log.joined import NO_PARTNER, JoinedEvent, sources_of

Kind = Literal["row", "late", "enter", "update", "leave", "ranking", "notice"]
VIEW_KINDS = ("enter", "update", "leave")
Source = tuple[str | None, str | None]
Shown = Sequence[Source]
"""What a delivery was made from: the workspace and type of each resource state, or a `revision_at`.

A ranking of insights has one source for each row.
"""
_REVISION = "\0revision"


def has_stopped(notice_code: str | None) -> bool:
    """Whether a notice with this code means that its subscription has stopped."""
    return notice_code not in ("gap", "grants_changed", "restored", "withheld")


def shown_by(*resources: Resource | None) -> Shown:
    return [(resource.workspace_id, resource.type) for resource in resources if resource]


def revision_at(global_seq: int) -> tuple[str, str]:
    """The source that stands for the insight revision with this global_seq."""
    return _REVISION, str(global_seq)


def global_seq_of_revision(source: tuple[str | None, str | None]) -> int | None:
    return int(source[1] or 0) if source[0] == _REVISION else None


def made_from(event: Event) -> Shown:
    """The sources of an event, or of an `InsightEvent`, which has no resource."""
    if type(event) is JoinedEvent:
        return [*shown_by(event.resource, event.previous), *sources_of(event.partners)]
    return shown_by(event.resource, event.previous) or [revision_at(event.global_seq)]


def lacks_a_partner(shown: Shown) -> bool:
    return any(workspace == NO_PARTNER for workspace, _ in shown)


def sight_of(shown: Shown) -> Grants:
    """The least grants that allow all of these sources."""
    return union(
        EVERYTHING
        if workspace is None
        else Grants(workspaces={workspace: None if kind is None else frozenset({kind})})
        for workspace, kind in shown
    )


class Delivery(Struct, rename="camel", omit_defaults=True, gc=False):
    """One message of a subscription to its readers: a row, a change to a view, a ranking or a notice."""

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
