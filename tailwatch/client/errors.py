"""The error that the client raises, and the warning that it issues."""

import msgspec
from msgspec.structs import astuple

from tailwatch.models import queries
from tailwatch.models.service import Error
from tailwatch.pipeline.basics.errors import Span


class QueryWarning(UserWarning):
    """A server's warning about a query, which `Client.query` issues through Python's `warnings`."""

    def __init__(self, code: str, message: str, span: queries.Span | None = None) -> None:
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
        grants_changed: bool = False,
    ) -> None:
        super().__init__(code, message)
        self.code, self.message, self.retryable, self.span = code, message, retryable, span
        self.status = status
        """The HTTP status. It is None if there was no answer, or the error came within a stream."""
        self.cursor = cursor
        """Where to go on from, for a reader that accepts the gap or the new grants."""
        self.grants_changed = grants_changed
        """Whether a cursor was refused only because the principal's grants have changed."""

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


def read_error(body: bytes | str, status: int | None = None) -> ApiError | None:
    """The error that a body holds, or None if it is not one of Tailwatch's."""
    try:
        fault = msgspec.json.decode(body, type=Error).error
    except ValueError:
        return None
    span = Span(*astuple(fault.span)) if fault.span else None
    return ApiError(
        fault.code, fault.message, fault.retryable, status, span, fault.cursor, fault.grants_changed
    )


def unreachable(url: str, cause: object) -> ApiError:
    return ApiError("unavailable", f"{url}: {cause}", retryable=True)


def foreign(url: str, what: object, status: int | None = None) -> ApiError:
    return ApiError("unavailable", f"{url} does not answer as Tailwatch does: {what}", status=status)
