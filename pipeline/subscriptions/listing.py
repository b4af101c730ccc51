"""List the rows that a running view or ranking holds now, a page at a time."""

from typing import Any, NamedTuple

from tailwatch.pipeline.log.entries import JsonObject, resource_keys
from tailwatch.pipeline.log.reading import Log
from tailwatch.pipeline.operators.grouped_view import GroupedView
from tailwatch.pipeline.operators.ranking import Ranking
from tailwatch.pipeline.operators.view import HeldView
from tailwatch.pipeline.output.deliveries import Kind, Shown, shown_by
from tailwatch.pipeline.subscriptions.subscription import Subscription

_GROUPS_AT_ONCE = 500


class Listed(NamedTuple):
    """One row of a view, or a whole ranking, in the form of a delivery."""

    kind: Kind
    key: Any
    row: JsonObject | None
    shown: Shown | None
    rows: list[JsonObject] | None = None


def list_rows(
    subscription: Subscription, log: Log, position: int, start: bytes
) -> tuple[list[Listed], bytes | None]:
    """Return a page, and the start of the next. The subscription must be at this position."""
    operator = subscription.operator
    ranking: Ranking | None = getattr(operator, "ranking", None)
    if ranking is not None:
        whole = Listed("ranking", None, None, ranking.sources(), list(ranking.rows))
        return [whole] if ranking.rows else [], None
    if isinstance(operator, GroupedView):
        groups, following = operator.delivered(start, _GROUPS_AT_ONCE)
        return [Listed("enter", key, row, None) for key, row in groups], following
    if not subscription.is_view:
        return [], None
    resources, following = log.snapshot(position, start, subscription.grants)
    passing = (each for each in resources if subscription.passes(each))
    entered = (each for each in passing if not (isinstance(operator, HeldView) and operator.is_waiting(each)))
    project = subscription.program.project
    return [Listed("enter", each.id, project(each), shown_by(each)) for each in entered], following


def has_entered(subscription: Subscription, log: Log, position: int, resource_id: str) -> bool:
    """Whether a view with `for` holds this resource. The subscription must be at this position."""
    view = subscription.operator
    assert isinstance(view, HeldView)
    pages = ((key, log.snapshot(position, key, subscription.grants)[0]) for key in resource_keys(resource_id))
    found = (each for key, page in pages for each in page if each.key() == key)
    return any(subscription.passes(each) and not view.is_waiting(each) for each in found)
