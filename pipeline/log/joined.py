"""An event together with the resources that its query's lookups have found."""

from collections.abc import Iterable
from typing import Any

from msgspec import field

from tailwatch.pipeline.log.entries import Event

Captured = list[Any]
"""What a query keeps of one resource: its workspace, type and id, and then the values that the query reads.
"""
ID = 2
NO_PARTNER = "\0no partner"
"""Stands for the workspace among a delivery's sources, where a lookup has found nothing.

That stays true under narrower grants. But it says something of every workspace that the principal sees.
"""


class JoinedEvent(Event, gc=False):
    """It is made for one subscription, and never stored."""

    partners: list[Captured | None] = field(default_factory=list)
    """For each lookup, what it found."""


def sources_of(resources: Iterable[Captured | None]) -> list[Any]:
    """The workspace and the type of each. They are lists, so that they are equal to stored ones."""
    return [each[:ID] if each else [NO_PARTNER, None] for each in resources]
