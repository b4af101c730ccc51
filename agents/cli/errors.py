"""How a command ends when it cannot go on."""

import json
import os
import sys
from typing import NoReturn

from pipeline.errors import TailwatchError

REJECTED_RECORDS, REFUSED, FAILED = 1, 2, 3
_KILLED_BY_SIGPIPE = 141
_CONTEXT = 60


def printable(text: str) -> str:
    """Text from a record or a query, with nothing in it that a terminal would act on."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def describe(error: TailwatchError) -> str:
    """The message, and under it the line of the query with the fault underlined."""
    text = f"{error.code}: {printable(error.message)}"
    span = error.span
    if span is None or error.query is None:
        return text
    line = error.query.split("\n")[span.line - 1].replace("\t", " ").rstrip("\r")
    start = max(0, span.column - 1 - _CONTEXT)
    before = printable(line[start : span.column - 1])
    rest = line[span.column - 1 :]
    fault = printable(rest[: min(span.length, _CONTEXT)])
    shown = before + printable(rest[: 2 * _CONTEXT])
    gutter = f"  {span.line} | "
    return f"{text}\n{gutter}{shown}\n{' ' * (len(gutter) + len(before))}{'^' * max(len(fault), 1)}"


def fail(error: TailwatchError, status: int, as_json: bool) -> NoReturn:
    print(describe(error), file=sys.stderr)
    if as_json:
        print(json.dumps(error.to_json()), file=sys.stderr)
    raise SystemExit(status)


def reader_left() -> int:
    """The status for a closed stdout, as after `| head`. Python must not try to flush it again at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return _KILLED_BY_SIGPIPE
