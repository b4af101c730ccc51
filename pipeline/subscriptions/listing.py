"""List the rows that a running view or ranking holds now, a page at a time."""

from typing import Any, NamedTuple

from tailwatch.pipeline.log.entries import JsonObject, Resource, resource_keys
from tailwatch.pipeline.log.reading import Log
from tailwatch.pipeline.operators.groups import Groups
from tailwatch.pipeline.operators.ranking import Ranking
from tailwatch.pipeline.operators.tracked_view import TrackedView
from tailwatch.pipeline.operators.view import HeldView
from tailwatch.pipeline.output.deliveries import Kind, Shown, shown_by
from tailwatch.pipeline.subscriptions.subscription import Subscription

_ROWS_AT_ONCE = 500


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
    if stored := operator if isinstance(operator, TrackedView) else groups_of(subscription):
        held, following = stored.held(start, _ROWS_AT_ONCE)
        return [Listed("enter", each.key, each.row, each.shows) for each in held], following
    if not subscription.is_view:
        return [], None
    resources, following = log.snapshot(position, start, subscription.grants)
    entered = (each for each in resources if holds(subscription, each))
    project = subscription.program.project
    return [Listed("enter", each.id, project(each), shown_by(each)) for each in entered], following


def groups_of(subscription: Subscription) -> Groups | None:
    return getattr(subscription.operator, "groups", None)


def holds(subscription: Subscription, resource: Resource) -> bool:
    """Whether a plain view holds a resource. The subscription must be where the resource had this state."""
    view = subscription.operator
    if isinstance(view, TrackedView):
        return view.holds(resource)
    return subscription.passes(resource) and not (isinstance(view, HeldView) and view.is_waiting(resource))


def has_entered(subscription: Subscription, log: Log, position: int, resource_id: str) -> bool:
    """Whether a view with `for` holds this resource. The subscription must be at this position."""
    pages = ((key, log.snapshot(position, key, subscription.grants)[0]) for key in resource_keys(resource_id))
    found = (each for key, page in pages for each in page if each.key() == key)
    return any(holds(subscription, each) for each in found)
