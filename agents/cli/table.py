"""Deliveries as a table on a terminal."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from agents.cli.errors import printable
from pipeline.deliveries import Delivery
from pipeline.entries import JsonObject

_PAGE_LINES = 500
_CELL_LENGTH = 300
_STYLES = {"enter": "green", "leave": "red", "update": "yellow", "late": "magenta", "notice": "bold red"}


class TablePrinter:
    """Columns are as wide as their page needs. A new page begins when a subscription's columns change."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._pages: dict[tuple[str | None, tuple[str, ...]], list[list[Text]]] = {}
        self._lines = 0

    def write(self, deliveries: Iterable[Delivery]) -> None:
        for delivery in deliveries:
            kind = Text(delivery.kind + " (partial)" * delivery.partial, _STYLES.get(delivery.kind, ""))
            for number, row in enumerate(_rows(delivery)):
                lead = [Text(str(delivery.seq), "dim"), kind] if number == 0 else [Text(), Text()]
                page = self._pages.setdefault((delivery.subscription, tuple(row)), [])
                page.append([*lead, *map(_cell, row.values())])
                self._lines += 1
            if self._lines >= _PAGE_LINES:
                self.flush()

    def flush(self) -> None:
        for (subscription, columns), lines in self._pages.items():
            title = Text(printable(subscription), "bold") if subscription else None
            table = Table(box=box.SIMPLE_HEAD, title=title, title_justify="left", pad_edge=False)
            for name in ("seq", "kind", *columns):
                table.add_column(Text(printable(name)), overflow="fold")
            for line in lines:
                table.add_row(*line)
            self._console.print(table)
        self._pages, self._lines = {}, 0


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
    """A whole event or resource is too wide for a terminal, so show what tells one from another."""
    resource, event = row.get("resource"), row.get("event")
    if not isinstance(resource, dict) or not (
        len(row) == 1 or {"eventId", "event", "previous"} <= row.keys()
    ):
        return row
    brief = (
        {f"event.{name}": event.get(name) for name in ("time", "operation")}
        if isinstance(event, dict)
        else {}
    )
    return brief | {f"resource.{name}": resource.get(name) for name in ("type", "id", "workspace_id", "data")}


def _cell(value: Any) -> Text:
    if value is None:
        return Text("null", "dim")
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return Text(printable(text if len(text) <= _CELL_LENGTH else text[:_CELL_LENGTH] + "..."))
