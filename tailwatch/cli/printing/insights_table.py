"""Insights and their evidence as tables on a terminal."""

from collections.abc import Iterable, Sequence

from tailwatch.cli.errors import counted
from tailwatch.cli.printing.cells import Cell, print_cells
from tailwatch.client import Exhibit, Insight


def print_insights(insights: Iterable[Insight]) -> None:
    print_cells(("insight", "statement"), map(_insight_row, insights), "insights")


def print_evidence(exhibits: Iterable[Exhibit]) -> None:
    print_cells(("event", "resource"), map(_exhibit_row, exhibits), "evidence")


def _insight_row(insight: Insight) -> Sequence[Cell]:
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


def _exhibit_row(exhibit: Exhibit) -> Sequence[Cell]:
    event, resource = ((exhibit.event or {}).get(part, {}) for part in ("event", "resource"))
    what = [resource.get(name) for name in ("type", "id", "workspace_id")]
    return [exhibit.event_id, event.get("operation", exhibit.status), event.get("time")], what
