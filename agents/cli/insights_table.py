"""Insights and their evidence as tables on a terminal. No value is cut, since a reviewer must see it all."""

import sys
from collections.abc import Iterable, Sequence

from rich import box
from rich.table import Column, Table
from rich.text import Text

from agents.cli.errors import counted, printable
from agents.cli.table import Screen
from agents.client import Exhibit, Insight

_Cell = Sequence[object]
"""Its lines. Those that are None are left out."""


def print_insights(insights: Iterable[Insight]) -> None:
    _print(("insight", "statement"), map(_insight_row, insights))


def print_evidence(exhibits: Iterable[Exhibit]) -> None:
    _print(("event", "resource"), map(_exhibit_row, exhibits))


def _insight_row(insight: Insight) -> Sequence[_Cell]:
    subject = insight.subject
    standing = (
        insight.insight_id,
        f"revision {insight.revision}, {insight.status}",
        f"by {insight.actor.type} {insight.actor.id}",
        insight.created_at,
    )
    content = (
        f"{insight.namespace}/{insight.kind}" + (f" on {subject.type} {subject.id}" if subject else ""),
        insight.statement,
        f"confidence {insight.confidence:g}, from {counted(len(insight.evidence_event_ids), 'event')}",
        insight.supersedes and f"supersedes {insight.supersedes}",
        insight.reason and f"reason: {insight.reason}",
    )
    return standing, content


def _exhibit_row(exhibit: Exhibit) -> Sequence[_Cell]:
    event, resource = ((exhibit.event or {}).get(part, {}) for part in ("event", "resource"))
    what = [resource.get(name) for name in ("type", "id", "workspace_id")]
    return [exhibit.event_id, event.get("operation", exhibit.status), event.get("time")], what


def _print(names: Sequence[str], rows: Iterable[Sequence[_Cell]]) -> None:
    columns = (Column(name, overflow="fold") for name in names)
    table = Table(*columns, box=box.HORIZONTALS, show_edge=False, show_lines=True, pad_edge=False)
    for row in rows:
        # rich would read markup in a plain string.
        table.add_row(*(Text("\n".join(printable(str(line)) for line in cell if line)) for cell in row))
    if not table.rows:
        print("no insights", file=sys.stderr)
        return
    screen = Screen(width=None if sys.stdout.isatty() else 1000)
    screen.print(table)
    if screen.exit_status:
        raise BrokenPipeError
