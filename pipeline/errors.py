"""The one error that users see: a stable code, a message, and the place in the query where that applies."""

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
]


class Span(NamedTuple):
    """A stretch of query text, counted from 1 in code points."""

    line: int
    column: int
    length: int


class TailwatchError(Exception):
    def __init__(
        self, code: Code, message: str, span: Span | None = None, *, retryable: bool = False
    ) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.span = span
        self.retryable = retryable
        self.query: str | None = None
        """The text that `span` points into."""

    def to_json(self) -> dict[str, Any]:
        span = {"span": self.span._asdict()} if self.span else {}
        return {"error": {"code": self.code, "message": self.message, **span, "retryable": self.retryable}}
