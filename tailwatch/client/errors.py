"""The one error that the client raises."""

import msgspec
from msgspec import Struct

from tailwatch.client import results
from tailwatch.pipeline.basics.errors import Span


class QueryWarning(UserWarning):
    def __init__(self, code: str, message: str, span: results.Span | None = None) -> None:
        super().__init__(code, message, span)
        self.code, self.message, self.span = code, message, span

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


class ApiError(Exception):
    """A refusal by the server, or with the code `unavailable`, a failure to reach it."""

    def __init__(
        self,
        code: str,
        message: str,
        retryable: bool = False,
        status: int | None = None,
        span: Span | None = None,
        cursor: str | None = None,
    ) -> None:
        super().__init__(code, message)
        self.code, self.message, self.retryable, self.span = code, message, retryable, span
        self.status = status
        """None unless it came as an HTTP status."""
        self.cursor = cursor
        """Where to go on from, for a reader that accepts the gap or the new grants."""

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


class _Fault(Struct):
    code: str
    message: str
    retryable: bool = False
    span: dict[str, int] | None = None
    cursor: str | None = None


class _Envelope(Struct):
    error: _Fault


def read_error(body: bytes, status: int | None = None) -> ApiError | None:
    """None if it is not one of Tailwatch's errors."""
    try:
        fault = msgspec.json.decode(body, type=_Envelope).error
        span = Span(*(fault.span[name] for name in Span._fields)) if fault.span else None
    except (ValueError, KeyError):
        return None
    return ApiError(fault.code, fault.message, fault.retryable, status, span, fault.cursor)


def unreachable(url: str, cause: object) -> ApiError:
    return ApiError("unavailable", f"{url}: {cause}", retryable=True)


def foreign(url: str, what: object, status: int | None = None) -> ApiError:
    return ApiError("unavailable", f"{url} does not answer as Tailwatch does: {what}", status=status)
