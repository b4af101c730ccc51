"""Deliveries as a table on a terminal."""

import json
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import Any, NamedTuple

from rich.cells import cell_len, chop_cells, set_cell_size
from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style

from tailwatch.cli.errors import printable, reader_left
from tailwatch.pipeline.log.entries import JsonObject
from tailwatch.pipeline.output.deliveries import Delivery

_PAGE_LINES = 500
_CELL_LENGTH = 300
_NARROWEST = 8
_GAP = "  "
_CUT = "..."
_STYLES = {"enter": "green", "leave": "red", "update": "yellow", "late": "magenta", "notice": "bold red"}

_Heading = tuple[str | None, tuple[str, ...]]
"""A subscription and its columns."""


class Screen(Console):
    """A rich console that records a closed stdout, and does not exit on it."""

    exit_status = 0
    """The status to exit with once stdout has been closed, and 0 until then."""

    def on_broken_pipe(self) -> None:
        """Replace rich's exit with status 1, which would mean that the run finished."""
        self.exit_status = reader_left()


class _Cell(NamedTuple):
    text: str
    style: str = ""
    is_glimpse: bool = False
    """Whether the cell is cut to one line, and is the first to be narrowed."""


class _Glimpse(NamedTuple):
    value: Any


class TablePrinter:
    """Prints deliveries as a table, page by page. Columns only widen, so the heading seldom repeats.

    rich's own table is not used, since it cannot be continued and takes a millisecond for a row.
    """

    def __init__(self, console: Screen) -> None:
        self._console = console
        self._pages: dict[_Heading, list[list[_Cell]]] = {}
        self._lines = 0
        self._wanted: dict[_Heading, list[int]] = {}
        self._shown: tuple[_Heading, list[int]] | None = None

    def write(self, deliveries: Iterable[Delivery]) -> None:
        for delivery in deliveries:
            kind = _Cell(delivery.kind + " (partial)" * delivery.partial, _STYLES.get(delivery.kind, ""))
            for number, row in enumerate(_rows(delivery)):
                if hasattr(delivery, "time"):  # a backtest on a server says when each delivery fell due
                    row = {"(time)": "" if number else delivery.time or "", **row}
                lead = [_Cell(str(delivery.seq), "dim"), kind] if number == 0 else [_Cell(""), _Cell("")]
                page = self._pages.setdefault((delivery.subscription, tuple(row)), [])
                page.append([*lead, *map(_cell, row.values())])
                self._lines += 1
            if self._lines >= _PAGE_LINES:
                self.flush()

    def flush(self) -> None:
        pages, self._pages, self._lines = self._pages, {}, 0
        for heading, rows in pages.items():
            self._console.print(Segments(self._page(heading, rows)), end="", crop=False)
        if self._console.exit_status:
            raise BrokenPipeError

    def _page(self, heading: _Heading, rows: list[list[_Cell]]) -> Iterator[Segment]:
        subscription, columns = heading
        names = [_Cell(printable(name), "bold") for name in ("seq", "kind", *columns)]
        wanted = [max(cell_len(cell.text) for cell in column) for column in zip(names, *rows, strict=True)]
        wanted = self._wanted[heading] = list(map(max, wanted, self._wanted.get(heading, wanted)))
        widths = _fit(wanted, [cell.is_glimpse for cell in rows[0]], self._console.width)
        if self._shown != (heading, widths):
            if self._shown:
                yield Segment.line()
            if subscription:
                yield from (Segment(printable(subscription), Style(bold=True)), Segment.line())
            yield from _lines(names, widths)
            rule = "-" if self._console.options.ascii_only else "\u2500"
            yield from _lines([_Cell(rule * width, "dim") for width in widths], widths)
            self._shown = heading, widths
        for row in rows:
            yield from _lines(row, widths)


def _fit(wanted: list[int], glimpses: list[bool], room: int) -> list[int]:
    widths = list(wanted)
    for _ in range(sum(widths) + len(_GAP) * (len(widths) - 1) - room):
        wide = [at for at, width in enumerate(widths) if width > _NARROWEST]
        if not wide:
            break
        widths[max(wide, key=lambda at: (glimpses[at], widths[at]))] -= 1
    return widths


def _lines(row: list[_Cell], widths: list[int]) -> Iterator[Segment]:
    for texts in zip_longest(*map(_fold, row, widths), fillvalue=""):
        for at, (text, cell, width) in enumerate(zip(texts, row, widths, strict=True), 1):
            padded = set_cell_size(text, width) + _GAP if at < len(row) else text
            yield Segment(padded, Style.parse(cell.style) if cell.style else None)
        yield Segment.line()


def _fold(cell: _Cell, width: int) -> list[str]:
    if cell_len(cell.text) <= width:
        return [cell.text]
    if cell.is_glimpse:
        return [set_cell_size(cell.text, width - len(_CUT)) + _CUT]
    return chop_cells(cell.text, width)


def _rows(delivery: Delivery) -> Iterator[JsonObject]:
    if delivery.rows is not None:
        for rank, row in enumerate(delivery.rows, 1):
            yield {"#": rank, **_brief(row)}
        if not delivery.rows:
            yield {"#": "(empty)"}
    elif delivery.row is not None:
        row = _brief(delivery.row)
        keys = delivery.key if isinstance(delivery.key, list) else [delivery.key]
        shows_key = delivery.key is None or all(key in row.values() for key in keys)
        yield row if shows_key else {"(key)": delivery.key, **row}
    else:
        yield {"code": delivery.code, "message": delivery.message}


def _brief(row: JsonObject) -> JsonObject:
    """Reduce a whole event or resource, which is too wide for a terminal, to its identifying fields."""
    resource, event = row.get("resource"), row.get("event")
    if not isinstance(resource, dict) or not (
        len(row) == 1 or {"eventId", "event", "previous"} <= row.keys()
    ):
        return row
    brief = {name: event.get(name) for name in ("time", "operation")} if isinstance(event, dict) else {}
    brief |= {name: resource.get(name) for name in ("type", "id", "workspace_id")}
    return brief | {"data": _Glimpse(resource.get("data"))}


def _cell(value: Any) -> _Cell:
    if isinstance(value, _Glimpse):
        return _cell(value.value)._replace(is_glimpse=True)
    if value is None:
        return _Cell("null", "dim")
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return _Cell(printable(text if len(text) <= _CELL_LENGTH else text[:_CELL_LENGTH] + _CUT))
