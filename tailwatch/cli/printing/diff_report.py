"""The result of `tailwatch diff`, for people."""

import json
from collections import Counter
from collections.abc import Iterator

from tailwatch.cli.errors import counted, printable
from tailwatch.models.diff import Diff, DiffRow, DiffRows, SubscriptionDiff
from tailwatch.pipeline.output.templates import as_text as value_text
from tailwatch.pipeline.output.templates import shortened

_SIGNS = {"added": "+", "removed": "-"}
_WIDTH = 200


def as_text(diff: Diff) -> str:
    lines = [line for entry in diff.subscriptions for line in (*_entry(entry), "")]
    for each in diff.not_compared:
        lines.append(f"not compared: {each.name or f'the principal {each.principal}'}: {each.message}")
    return "\n".join(map(printable, [*lines, _totals(diff)]))


def _entry(entry: SubscriptionDiff) -> Iterator[str]:
    change = f"renamed from {entry.former_name}" if entry.former_name else entry.change
    if entry.changed:
        change += f"{'; changed' * bool(entry.former_name)} {', '.join(entry.changed)}"
    yield f"{_SIGNS.get(entry.change, '~')} {entry.name}, as {entry.principal or 'everyone'}: {change}"
    if alerts := entry.alerts:
        later = f"; {alerts.pending.count:,} pending" if alerts.pending.count else ""
        yield f"    would {_effect(alerts.fire.count, alerts.resolve.count, alerts.keep.count)}{later}"
        for outcome in ("fire", "resolve", "keep", "pending"):
            yield from _rows(outcome, getattr(alerts, outcome))
    if made := entry.deliveries:
        yield f"    from {made.since} to {made.until}: {made.before:,} delivered before, {made.after:,} after"
        yield from _rows("added", made.added)
        yield from _rows("dropped", made.dropped)
        if any(each.former_alert for each in made.same.sample):
            yield from _rows("same", made.same)
    for sink in entry.sinks:
        told = f": {sink.fire:,} firing, {sink.resolve:,} resolved" if alerts else ""
        if alerts or sink.change != "kept":
            yield f"    sink {sink.name}{'' if sink.change == 'kept' else f' ({sink.change})'}{told}"
    yield from (f"    note: {note}" for note in entry.notes)


def _rows(outcome: str, rows: DiffRows) -> Iterator[str]:
    for each in rows.sample:
        parts = [f"{outcome:8}", each.time, f"[{each.alert.severity}]", each.alert.summary, _identity(each)]
        yield "      " + shortened(" ".join(filter(None, parts)), _WIDTH)
        yield from (f"{'':15}{shortened(line, _WIDTH)}" for line in _differences(each))
    if more := rows.count - len(rows.sample):
        yield f"      {outcome:8} and {more:,} more"


def _identity(row: DiffRow) -> str:
    """What tells this row from the others, unless its summary does."""
    if row.key is None:
        return json.dumps(row.row if row.rows is None else row.rows, ensure_ascii=False)
    key = ", ".join(map(value_text, row.key if isinstance(row.key, list) else [row.key]))
    return "" if key in row.alert.summary else f"({key})"


def _differences(row: DiffRow) -> Iterator[str]:
    if row.former_row is not None:
        yield f"row: {value_text(row.former_row)} -> {value_text(row.row)}"
    for name in ("severity", "summary", "labels", "runbook", "description") if row.former_alert else ():
        before, after = getattr(row.former_alert, name), getattr(row.alert, name)
        if before != after and not (name == "description" and row.former_row):
            yield f"{name}: {value_text(before)} -> {value_text(after)}"


def _effect(fire: int, resolve: int, keep: int) -> str:
    return f"fire {fire:,}, resolve {resolve:,} and keep {keep:,}"


def _totals(diff: Diff) -> str:
    kinds = Counter(each.change for each in diff.subscriptions)
    parts = [f"{kinds[kind]:,} {kind}" for kind in ("added", "changed", "renamed", "removed") if kinds[kind]]
    text = ", ".join([*parts, f"{counted(diff.unchanged, 'subscription')} unchanged"])
    if views := [each.alerts for each in diff.subscriptions if each.alerts]:
        counts = (sum(getattr(each, name).count for each in views) for name in ("fire", "resolve", "keep"))
        text += f"; would {_effect(*counts)}"
    return text + (f"; {len(diff.not_compared):,} not compared" if diff.not_compared else "")
