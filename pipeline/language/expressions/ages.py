"""`age(X)` is the clock less a time. It may only be compared with a constant duration.

Such a comparison changes its answer once, at a time that is known in advance. So a view need not look at a
row again as the clock moves: while the row is evaluated, each comparison notes that time, and the view sets
one timer for the earliest. The clock is a field that no query can name. Its value is a list of the present
time, and the earliest later time that has been noted.
"""

from collections.abc import Callable
from typing import Any, TypeGuard

from tailwatch.pipeline.basics.errors import Place, TailwatchError
from tailwatch.pipeline.basics.times import LATEST
from tailwatch.pipeline.basics.values import Timestamp
from tailwatch.pipeline.language.expressions.functions import check_arity
from tailwatch.pipeline.language.expressions.typed import (
    BOOLEAN,
    DURATION,
    TIMESTAMP,
    Evaluate,
    Typed,
    require,
)
from tailwatch.pipeline.language.syntax import plan

CLOCK = "\0clock"
"""The path `(CLOCK,)` reads the clock, and `(CLOCK, NAME)` the time of a resource's last event."""
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}


def is_age(node: plan.Node) -> TypeGuard[plan.Call]:
    return isinstance(node, plan.Call) and node.function == "age"


def has_age(root: plan.Node) -> bool:
    return any(map(is_age, plan.nodes(root)))


def refuse_misplaced_ages(query: plan.Plan) -> None:
    places: list[plan.Node] = []
    for stage in query.stages if query.source == "resources" else ():
        if isinstance(stage, plan.Summarize):
            calls = (column.expression for column in stage.columns)
            places += (call for call in calls if isinstance(call, plan.Call) and call.function == "count_if")
            break
        if isinstance(stage, plan.Where):
            places.append(stage)
    comparisons = (node for place in places for node in plan.nodes(place) if isinstance(node, plan.Compare))
    allowed = {
        id(side) for each in comparisons if each.operator in _MIRRORED for side in (each.left, each.right)
    }
    for node in plan.nodes(query):
        if is_age(node) and id(node) not in allowed:
            if query.source != "resources":
                message = "age is for views: write from resources, or subtract a time from event.time"
                raise TailwatchError("unsupported_capability", message, node.place)
            raise _misplaced(node.place)


def compare_age(
    node: plan.Compare, field: Callable[[plan.Field], Typed], compiled: Callable[[plan.Expression], Typed]
) -> Typed:
    """Compile a comparison that has an age on one side, in the scope of the two functions."""
    symbol: str = node.operator
    call, other = node.left, node.right
    if not is_age(call):
        symbol, call, other = _MIRRORED[symbol], other, call
    assert is_age(call)
    check_arity(call, 1)
    bound = None if has_age(other) else compiled(other).fitted(DURATION)
    if bound and bound.parameter:
        require(bound, DURATION, "an age is compared with a duration", other.place)
    if bound is None or not bound.is_constant or bound.kinds != DURATION:
        raise _misplaced(node.place)
    if bound.value is None:
        return Typed(lambda _: None, BOOLEAN)
    get_time, get_clock = time_of(call, field, compiled), field(plan.Field((CLOCK,))).evaluate
    # Times are whole milliseconds, so each comparison changes when the age reaches one value.
    reached, then = int(bound.value) + (symbol in (">", "<=")), symbol in (">", ">=")

    def evaluate(row: Any) -> bool | None:
        if (time := get_time(row)) is None:
            return None
        clock, changes_at = get_clock(row), time + reached
        if changes_at <= clock[0]:
            return then
        if changes_at <= (clock[1] or LATEST):
            clock[1] = changes_at
        return not then

    return Typed(evaluate, BOOLEAN)


def time_of(
    call: plan.Call, field: Callable[[plan.Field], Typed], compiled: Callable[[plan.Expression], Typed]
) -> Evaluate:
    """Return the function that gives the time from which an age counts."""
    (subject,) = call.arguments
    if isinstance(subject, plan.Field) and len(subject.path) == 1:
        try:
            return field(plan.Field((CLOCK, *subject.path))).evaluate
        except TailwatchError:
            pass  # it is no resource, which the error below says better
    needs, advice = (
        "age takes a timestamp, resource or a lookup's name",
        "; write timestamp(FIELD) for a time in JSON",
    )
    get = require(compiled(subject), TIMESTAMP, needs, call.place, advice).evaluate
    return lambda row: time if type(time := get(row)) is Timestamp else None


def _misplaced(place: Place | None) -> TailwatchError:
    message = (
        "an age changes all the time, so it may only be compared with a constant duration by <, <=, > or >=, "
        "in a where before summarize or in count_if; write, say, where age(resource) > 1h"
    )
    return TailwatchError("unsupported_capability", message, place)
