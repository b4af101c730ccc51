"""The subscriptions that are run, each beside a plain computation of its answer."""

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import NamedTuple


class Subscription(NamedTuple):
    name: str
    query: str
    rows: Callable
    """From a list of changes to the rows that must be delivered."""


class Workload(NamedTuple):
    name: str
    subscriptions: tuple[Subscription, ...]
    """FILTER is always among them, because its alerts show how far a contender has come."""


def passes_filter(change):
    before, after = change.before.pending_updates, change.after.pending_updates
    return before is not None and after is not None and before < 10 <= after


def _filter_rows(changes):
    return [
        {"event": each.fact.event_id, "host": each.fact.resource_id, "pending": each.after.pending_updates}
        for each in filter(passes_filter, changes)
    ]


def _host_counts_by_minute(changes, group):
    minutes = defaultdict(Counter)
    for change in changes:
        if change.after.type == "host":
            minutes[change.fact.time.replace(second=0, microsecond=0)][group(change)] += 1
    return [(f"{minute:%Y-%m-%dT%H:%M}:00.000Z", counts) for minute, counts in minutes.items()]


def _window_count_rows(changes):
    return [
        {"minute": minute, "workspace": workspace, "n": n}
        for minute, counts in _host_counts_by_minute(changes, lambda change: change.after.workspace)
        for workspace, n in counts.items()
    ]


def _window_top_rows(changes):
    return [
        {"minute": minute, "host": host, "n": n}
        for minute, counts in _host_counts_by_minute(changes, lambda change: change.fact.resource_id)
        for host, n in sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:10]
    ]


FILTER = Subscription(
    "falling-behind",
    """from events
    | where previous.data.pending_updates < 10 and resource.data.pending_updates >= 10
    | project eventId as event, resource.id as host, resource.data.pending_updates as pending""",
    _filter_rows,
)
WINDOW_COUNT = Subscription(
    "reports-by-workspace",
    """from events | where resource.type = "host"
    | window 1m | group by resource.workspace_id as workspace | summarize count() as n
    | project window.start as minute, workspace, n""",
    _window_count_rows,
)
WINDOW_TOP = Subscription(
    "noisiest-hosts",
    """from events | where resource.type = "host"
    | window 1m | group by resource.id as host | summarize count() as n | sort by n desc | limit 10
    | project window.start as minute, host, n""",
    _window_top_rows,
)

FILTER_ALONE = Workload("filter", (FILTER,))
WITH_WINDOWS = Workload("filter + windows", (FILTER, WINDOW_COUNT, WINDOW_TOP))
