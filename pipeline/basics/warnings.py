"""Warnings about queries."""

from typing import Any, NamedTuple

from tailwatch.pipeline.basics.errors import Place, Span, span_in


class QueryWarning(NamedTuple):
    """Says that a query is valid, but may not do what its author meant."""

    code: str
    message: str
    place: Place | None = None
    query: str | None = None
    """The text that `place` points into."""

    @property
    def span(self) -> Span | None:
        return span_in(self.query, self.place)

    def to_json(self) -> dict[str, Any]:
        span = self.span
        return {"code": self.code, "message": self.message} | ({"span": span._asdict()} if span else {})
