"""What the commands that ask a server have in common."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import cast

import msgspec

from tailwatch.cli.errors import FAILED, REFUSED, fail, reader_left
from tailwatch.cli.printing.output import JsonLinesPrinter
from tailwatch.cli.support.credentials import token_from
from tailwatch.cli.support.options import text_flag
from tailwatch.client import ApiError, ApiWarning, Client
from tailwatch.pipeline.basics.errors import Code, Place, TailwatchError
from tailwatch.pipeline.basics.warnings import QueryWarning

RETRY_SECONDS = 10


@contextmanager
def connected(
    urls: Sequence[str],
    token: str | None,
    token_file: Path | None,
    ca_file: Path | None,
    as_json: bool,
    principal: str | None = None,
) -> Iterator[Client]:
    """Gives a client, and turns any failure in the block into the command's error and exit status."""
    bearer, principal = token_from(token, token_file), principal and text_flag("--principal", principal)
    try:
        yield Client(urls, bearer, ca_file=ca_file, retry_for=RETRY_SECONDS, principal=principal)
    except BrokenPipeError:
        raise SystemExit(reader_left()) from None
    except OSError as error:
        fail(TailwatchError("resource_limit", f"the run failed: {error}"), FAILED, as_json)
    except ApiError as error:
        fail(as_own(error), status_of(error), as_json)


def as_own(error: ApiError, query: str | None = None) -> TailwatchError:
    own = TailwatchError(cast(Code, error.code), error.message, cursor=error.cursor)
    own.retryable = error.retryable
    if error.span and query is not None:
        own.query, own.place = query, _place_in(query, *error.span)
    return own


def as_own_warning(given: ApiWarning, query: str | None) -> QueryWarning:
    span = given.span
    place = _place_in(query, span.line, span.column, span.length) if span and query is not None else None
    return QueryWarning(given.code, given.message, place, query)


def _place_in(query: str, line: int, column: int, length: int) -> Place:
    start = sum(len(each) + 1 for each in query.split("\n")[: line - 1]) + column - 1
    return start, start + length


def status_of(error: ApiError) -> int:
    return FAILED if error.retryable or error.code in ("unavailable", "internal_error") else REFUSED


def print_lines(results: Iterable[msgspec.Struct]) -> None:
    printer = JsonLinesPrinter(sys.stdout.isatty())
    for each in results:
        printer.write([each])
    printer.flush()
