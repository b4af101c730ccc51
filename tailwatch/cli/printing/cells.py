"""A table on a terminal whose cells have several lines. No value is cut."""

import sys
from collections.abc import Iterable, Sequence

from rich import box
from rich.table import Column, Table
from rich.text import Text

from tailwatch.cli.errors import printable
from tailwatch.cli.printing.table import Screen

Cell = Sequence[object]
"""The lines of one cell. Empty lines and None are left out."""


def print_cells(names: Sequence[str], rows: Iterable[Sequence[Cell]], what: str) -> None:
    columns = (Column(name, overflow="fold") for name in names)
    table = Table(*columns, box=box.HORIZONTALS, show_edge=False, show_lines=True, pad_edge=False)
    for row in rows:
        # rich would read markup in a plain string.
        table.add_row(*(Text("\n".join(printable(str(line)) for line in cell if line)) for cell in row))
    if not table.rows:
        print(f"no {what}", file=sys.stderr)
        return
    screen = Screen(width=None if sys.stdout.isatty() else 1000)
    screen.print(table)
    if screen.exit_status:
        raise BrokenPipeError
