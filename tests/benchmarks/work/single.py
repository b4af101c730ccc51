"""The subscriptions that run alone, and see everything."""

from tests.benchmarks.work import shapes
from tests.benchmarks.work.base import Due, Rule

_HOSTS = shapes.Condition("host", "", "", lambda change: True)


def reaches(change, pending):
    before, after = change.before.pending, change.after.pending
    return before is not None and after is not None and before < pending <= after


def _sampled(history, workspaces):
    for position, fact in enumerate(history.facts, 1):
        if fact.state and fact.event.endswith("00"):
            yield Due(position, "row", {"event": fact.event, "id": fact.id, "detail": fact.state.type})


FILTER = Rule(
    "filter",
    "from events | where previous.data.pending_updates < 10 and resource.data.pending_updates >= 10"
    f" | {shapes.EVENT_COLUMNS}",
    lambda history, workspaces: shapes.event_rows(history.narrowed(reaches, 10)),
    shapes.select_events("WHERE old_pending < 10 AND pending >= 10"),
)
COUNT = shapes.window_count(_HOSTS, minutes=1)
TOP = shapes.window_top(_HOSTS, minutes=1, limit=10)
DECODE = Rule("decode", "", _sampled)
"""For the floor, which reports one record in 256 to show that it has read them."""
