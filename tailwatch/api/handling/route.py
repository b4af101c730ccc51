"""Declare the routes that need a token."""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from aiohttp import web

from tailwatch.api.handling.call import Call

Handler = Callable[[Call], Awaitable[web.StreamResponse]]
_ABOUT_SUBSCRIPTIONS = ("/v1/subscriptions", "/v1/progress", "/v1/alerts", "/v1/parked", "/v1/diff")
_ALSO_FOR_TEAMS = (
    "/v1/capabilities",
    "/v1/subscribe",
    "/v1/query",
    "/v1/explain",
    "/v1/language",
    "/v1/resources",
)
"""These show a member no more than a subscription of the team could."""


class Route(NamedTuple):
    """An HTTP route, with all that the OpenAPI document says about it."""

    operation: str
    """The route's name in the audit log."""
    method: str
    path: str
    handle: Handler
    takes: type | None = None
    gives: type | None = None
    """The model of the answer. `Delivery` stands for a stream of server-sent events."""
    statuses: tuple[int, ...] = (200,)
    records: str | None = None
    """What the request's body holds, if that is records and not one JSON object."""
    parameters: tuple[str, ...] = ()
    """The names that its query string may have."""

    @property
    def is_for_teams(self) -> bool:
        """Whether a member may call it for a team, with `?principal=`."""
        return self.path.startswith(_ABOUT_SUBSCRIPTIONS + _ALSO_FOR_TEAMS)

    @property
    def is_about_subscriptions(self) -> bool:
        """Whether an operator may name, with `?principal=`, whose subscriptions it asks about."""
        return self.path.startswith(_ABOUT_SUBSCRIPTIONS)

    @property
    def summary(self) -> str:
        """The first line of the handler's docstring."""
        return (self.handle.__doc__ or "").partition("\n")[0]


class Routes(list[Route]):
    """The routes of one module."""

    def add(self, operation: str, method: str, path: str, **more: Any) -> Callable[[Handler], Handler]:
        """Decorates a route's handler. The arguments are the fields of `Route`."""

        def register(handle: Handler) -> Handler:
            self.append(Route(operation, method, path, handle, **more))
            return handle

        return register
