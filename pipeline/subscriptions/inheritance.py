"""An edit keeps what is firing.

What `for`, `until` and `keep` hold can depend on more history than the log has. So the state of an edited
view is kept until the new incarnation has reached the edit. Whatever the old one held then counts as having
entered the new one, and stays for as long as the new query lets a row stay.
"""

from tailwatch.pipeline.language.syntax import plan
from tailwatch.pipeline.language.syntax.printer import print_expression
from tailwatch.pipeline.log.entries import Definition
from tailwatch.pipeline.log.reading import Log
from tailwatch.pipeline.operators.stepwise_view import StepwiseView
from tailwatch.pipeline.operators.tracked_view import TrackedView
from tailwatch.pipeline.subscriptions.listing import groups_of, holds
from tailwatch.pipeline.subscriptions.snapshots import with_times
from tailwatch.pipeline.subscriptions.subscription import Subscription

_GROUPS_AT_ONCE = 64


def may_inherit(definition: Definition) -> bool:
    """Whether a query may have something to inherit. This goes by its canonical text, to save compiling it.

    A plain `for` has not, since `HeldView` tells its sinks which rows the log is too short to decide.
    """
    query = definition.query
    waits = "| for " in query and any(word in query for word in ("| summarize ", "| lookup ", "age("))
    return query.startswith("from resources") and (waits or "| until " in query or "| keep " in query)


def inherit_page(
    old: Subscription, new: Subscription, log: Log, position: int, clock: int, start: bytes
) -> bytes | None:
    """Pass on one page of what `old` holds. Return the start of the next page, or None after the last."""
    view, groups = new.operator, groups_of(old)
    if not (isinstance(view, StepwiseView) and new.program.holds_rows):
        return None
    if old.program.sort_key or bool(groups) != bool(view.groups):
        return None
    view.time = 0
    if groups:
        old_keys, new_keys = _grouped_by(old), _grouped_by(new)
        if len(old_keys) != len(new_keys):  # then no old key is the key of a new group
            return None
        page, following = groups.page(start, _GROUPS_AT_ONCE)
        is_alike = old_keys == new_keys and old.program.columns == new.program.columns
        keeps_rows = is_alike and new.grants.covers(old.grants)
        for at, (key, group) in enumerate(page):
            if at and view.must_pause():
                return key
            view.inherit_group(key, group, keeps_rows, clock)
        return following
    assert isinstance(view, TrackedView)
    with new.channel.buffer.reading(log.snapshot, position, start, new.grants) as (found, following):
        for at, resource in enumerate(with_times(log, position, found) if new.program.has_ages else found):
            if at and view.must_pause():
                return resource.key()
            if holds(old, resource):
                view.inherit(resource, clock)
    return following


def _grouped_by(subscription: Subscription) -> list[str]:
    stages = (stage for stage in subscription.program.plan.stages if isinstance(stage, plan.Group))
    return [print_expression(column.expression) for stage in stages for column in stage.columns]
