"""A route that needs a token."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from aiohttp import web

from tailwatch.api.handling.call import Call
from tailwatch.models.subscriptions import Body


class Route(NamedTuple):
    operation: str
    """Its name in the audit log."""
    method: str
    path: str
    handle: Callable[[Call], Awaitable[web.StreamResponse]]
    summary: str
    takes: type[Body] | None = None
    gives: type[Body] | None = None
    """`Delivery` stands for a stream of server-sent events."""
    statuses: tuple[int, ...] = (200,)
    records: str | None = None
    """Says what the body holds, where it is records and not one JSON object."""
    parameters: tuple[str, ...] = ()
    """Those that its address may have."""
