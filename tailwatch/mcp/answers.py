"""Keep answers small enough for a model, and give it errors that it can act on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import msgspec
from mcp.server.mcpserver.exceptions import ToolError

from tailwatch.client import ApiError
from tailwatch.mcp.guide import ADVICE
from tailwatch.models.base import Json
from tailwatch.pipeline.basics.errors import TailwatchError

MAX_BYTES = 50_000


def is_too_large(answer: object) -> bool:
    return len(msgspec.json.encode(answer)) > MAX_BYTES


def fitted(fetch: Callable[[int], Json], items: str, limit: int) -> Json:
    """Fetches smaller pages until one fits or has one item.

    Cutting a page would make its cursor skip items.
    """
    while is_too_large(page := fetch(limit)) and len(page[items]) > 1:
        limit = max(1, len(page[items]) * MAX_BYTES * 3 // (4 * len(msgspec.json.encode(page))))
    return page


@contextmanager
def refusals(query: str | None = None) -> Iterator[None]:
    """Raises errors as ToolError, since the SDK hides the text of any other exception."""
    try:
        yield
    except ApiError as error:
        advice = "Try again shortly." if error.retryable else ADVICE.get(error.code)
        raise ToolError("\n".join(filter(None, [str(error), _place(error, query), advice]))) from None
    except TailwatchError as error:  # The token file cannot be read.
        raise ToolError(f"{error.code}: {error.message}") from None


def _place(error: ApiError, query: str | None) -> str | None:
    if error.span is None or query is None:
        return None
    line, column, length = error.span
    fault = "".join(query.split("\n")[line - 1 : line])[column - 1 :][: min(length, 200)]
    return f"At line {line}, column {column}: {fault or 'the end'}"
