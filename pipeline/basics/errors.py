"""The errors that users see."""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

Code = Literal[
    "parse_error",
    "type_error",
    "unsupported_version",
    "unsupported_capability",
    "invalid_parameter",
    "permission_denied",
    "resource_limit",
    "index_unavailable",
    "internal_error",
    "freshness_timeout",
    "cursor_mismatch",
    "cursor_expired",
    "not_found",
    "invalid_insight",
    "invalid_transition",
    "unavailable",
]
_RETRYABLE = ("index_unavailable", "freshness_timeout", "unavailable")


Place = tuple[int, int]
"""The start and end of a piece of a query's text, as string indexes."""


class Span(NamedTuple):
    """A piece of a query's text as users see it: lines and columns count code points, from 1."""

    line: int
    column: int
    length: int


def span_in(query: str | None, place: Place | None) -> Span | None:
    if place is None or query is None:
        return None
    start, end = place
    line_start = query.rfind("\n", 0, start) + 1
    return Span(query.count("\n", 0, start) + 1, start - line_start + 1, max(end - start, 1))


class TailwatchError(Exception):
    """An error with a stable code, a message and, if a query caused it, the place in that query."""

    def __init__(
        self, code: Code, message: str, place: Place | None = None, *, cursor: str | None = None
    ) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.place = place
        self.query: str | None = None
        """The text that `place` points into."""
        self.cursor = cursor
        """A cursor from which the reader can continue, if its own was refused."""
        self.grants_changed = False
        """Whether the reader's cursor was refused only because the principal's grants have changed."""
        self.retryable = code in _RETRYABLE

    @property
    def span(self) -> Span | None:
        return span_in(self.query, self.place)

    def to_json(self) -> dict[str, Any]:
        span = {"span": self.span._asdict()} if self.span else {}
        cursor = {"cursor": self.cursor} if self.cursor else {}
        return {
            "error": {
                "code": self.code,
                "message": self.message,
                **span,
                **cursor,
                **({"grantsChanged": True} if self.grants_changed else {}),
                "retryable": self.retryable,
            }
        }


def did_you_mean(word: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """Return a suggestion to append to a message, or "" if no known word is close."""
    from difflib import get_close_matches

    by_lower_case = {name.lower(): name for name in known}
    close = get_close_matches(word[:200].lower(), by_lower_case, 1, cutoff)
    return f"; did you mean {by_lower_case[close[0]]}?" if close else ""


class LimitError(TailwatchError):
    """A running subscription has passed one of its limits, and stops."""

    def __init__(self, message: str) -> None:
        super().__init__("resource_limit", message)
