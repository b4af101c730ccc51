"""Keep answers small enough for a model, and give it errors that it can act on."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from typing import Any

import msgspec
from mcp.server.mcpserver.exceptions import ToolError

from tailwatch.client import ApiError
from tailwatch.mcp.guide import ADVICE
from tailwatch.models.base import Json
from tailwatch.pipeline.basics.errors import TailwatchError

MAX_BYTES = 50_000
_CUTS = ((2000, 100), (1000, 20), (500, 10), (300, 5), (200, 2), (100, 1), (100, 0))
"""Ever smaller limits on the characters of a text and the items of a list."""
_LEAST_KEYS = 20
"""No object of the API's own has more keys than this, so only a user's data loses any."""


def is_too_large(answer: object) -> bool:
    return len(msgspec.json.encode(answer)) > MAX_BYTES


def fitted(fetch: Callable[[int], Json], items: str, limit: int) -> Json:
    """Fetches smaller pages until one fits or has one item.

    Cutting a page would make its cursor skip items.
    """
    while is_too_large(page := fetch(limit)) and len(page[items]) > 1:
        limit = max(1, len(page[items]) * MAX_BYTES * 3 // (4 * len(msgspec.json.encode(page))))
    return page


def as_json(result: object) -> Json:
    return dict(msgspec.to_builtins(result))


def cut_to_fit(answer: Json) -> Json:
    """Cuts the longest texts and lists of an answer that cannot be paged, and marks it as `shortened`."""
    whole = answer
    for characters, items in _CUTS:
        if is_too_large(answer):
            answer = _cut(whole, characters, items) | {"shortened": True}
            answer |= {name: whole[name] for name in whole.keys() & {"nextCursor"}}
    return answer


def _cut(value: Any, characters: int, items: int) -> Any:
    if isinstance(value, str):
        return value if len(value) <= characters else value[:characters] + "…"
    if isinstance(value, list | tuple):
        return [_cut(each, characters, items) for each in value[:items]]
    if isinstance(value, dict):
        kept = islice(value.items(), max(items, _LEAST_KEYS))
        return {_cut(name, characters, items): _cut(each, characters, items) for name, each in kept}
    return value


@contextmanager
def refusals(query: str | None = None, advice: Mapping[str, str] = ADVICE) -> Iterator[None]:
    """Raises errors as ToolError, since the SDK hides the text of any other exception."""
    try:
        yield
    except ApiError as error:
        next_step = "Try again shortly." if error.retryable else advice.get(error.code)
        raise ToolError("\n".join(filter(None, [str(error), _place(error, query), next_step]))) from None
    except TailwatchError as error:  # The token file cannot be read.
        raise ToolError(f"{error.code}: {error.message}") from None


def _place(error: ApiError, query: str | None) -> str | None:
    if error.span is None or query is None:
        return None
    line, column, length = error.span
    fault = "".join(query.split("\n")[line - 1 : line])[column - 1 :][: min(length, 200)]
    return f"At line {line}, column {column}: {fault or 'the end'}"
