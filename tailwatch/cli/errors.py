"""Exit statuses, and how errors and warnings are shown on a terminal."""

import json
import os
import sys
from contextlib import suppress
from typing import NoReturn
from unicodedata import category

from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.basics.warnings import QueryWarning

REJECTED_RECORDS, REFUSED, FAILED = 1, 2, 3
_KILLED_BY_SIGPIPE = 141
_LONGEST_LINE = 160
_CUT = "..."


def printable(text: str) -> str:
    """Escape the characters that a terminal would act on, in text from a record or a query."""
    if text.isprintable():
        return text
    return "".join(character if is_inert(character) else ascii(character)[1:-1] for character in text)


def is_inert(character: str) -> bool:
    return character.isprintable() or category(character) == "Zs"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def describe_warning(warning: QueryWarning) -> str:
    return f"warning: {describe(warning)}"


def of_subscription(name: str, warning: QueryWarning) -> QueryWarning:
    return warning._replace(message=f"subscription {name}: {warning.message}") if name else warning


def describe(error: TailwatchError | QueryWarning) -> str:
    """Return the message, and below it the query's line with the fault underlined."""
    text = f"{error.code}: {printable(error.message)}"
    span = error.span
    if span is None or error.query is None:
        return text
    line = error.query.split("\n")[span.line - 1].replace("\t", " ").rstrip("\r")
    gutter = f"  {span.line} | "
    room = _line_width() - len(gutter)
    before, rest = printable(line[: span.column - 1]), line[span.column - 1 :]
    before = _clip(before[::-1], max(room // 2, room - _width(printable(rest))))[::-1]
    shown = _clip(printable(rest), room - _width(before))
    fault = min(_width(printable(rest[: span.length])), _width(shown))
    return f"{text}\n{gutter}{before}{shown}\n{' ' * (len(gutter) + _width(before))}{'^' * max(fault, 1)}"


def fail(error: TailwatchError, status: int, as_json: bool) -> NoReturn:
    print(describe(error), file=sys.stderr)
    if as_json:
        print(json.dumps(error.to_json()), file=sys.stderr)
    raise SystemExit(status)


def reader_left() -> int:
    """Return the exit status for a closed stdout, as after `| head`, and stop Python's last flush of it."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return _KILLED_BY_SIGPIPE


def print_out(text: str, end: str = "\n") -> None:
    try:
        print(text, end=end, flush=True)
    except BrokenPipeError:
        raise SystemExit(reader_left()) from None


def _line_width() -> int:
    """Return the terminal's width. A quoted line must fit it, or the underline would be misplaced."""
    with suppress(OSError, ValueError):
        return max(os.get_terminal_size(sys.stderr.fileno()).columns or _LONGEST_LINE, 40)
    return _LONGEST_LINE


def _width(text: str) -> int:
    from rich.cells import cell_len  # slow to import, and needed only to underline a fault

    return cell_len(text)


def _clip(text: str, width: int) -> str:
    if _width(text) <= width:
        return text
    text = text[:width]
    while text and _width(text) > width - len(_CUT):
        text = text[:-1]
    return text + _CUT
