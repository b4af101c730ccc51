"""Turn results and errors into HTTP answers."""

from typing import Any

import msgspec
from aiohttp import web

from tailwatch.pipeline.basics.errors import Code, TailwatchError

_STATUSES: dict[Code, int] = {
    "permission_denied": 403,
    "not_found": 404,
    "freshness_timeout": 408,
    "cursor_mismatch": 409,
    "invalid_transition": 409,
    "cursor_expired": 410,
    "invalid_insight": 422,
    "resource_limit": 422,
    "index_unavailable": 503,
    "unavailable": 503,
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}
encode = msgspec.json.Encoder().encode


class Refusal(TailwatchError):
    """An error whose status is not the usual one for its code."""

    def __init__(self, status: int, code: Code, message: str) -> None:
        super().__init__(code, message)
        self.status = status
        self.retryable |= status == 429


def status_of(error: TailwatchError) -> int:
    return error.status if isinstance(error, Refusal) else _STATUSES.get(error.code, 400)


def json_response(body: Any, status: int = 200) -> web.Response:
    return web.Response(
        body=encode(body), status=status, content_type="application/json", headers=_HEADERS.get(status)
    )


def error_response(error: TailwatchError) -> web.Response:
    return json_response(error.to_json(), status_of(error))
