"""Check a window's local days, and the uses of `lag` after it."""

from collections.abc import Mapping, Sequence
from operator import itemgetter

from tailwatch.pipeline.basics.errors import TailwatchError, did_you_mean
from tailwatch.pipeline.basics.times import DAY, format_duration
from tailwatch.pipeline.language.expressions.compiler import ExpressionCompiler
from tailwatch.pipeline.language.expressions.functions import zone_of
from tailwatch.pipeline.language.expressions.scopes import SummaryScope
from tailwatch.pipeline.language.expressions.typed import DURATION, Kinds, Typed, misfit, require
from tailwatch.pipeline.language.programs.program import Lag, Windowing
from tailwatch.pipeline.language.syntax import plan
from tailwatch.pipeline.language.syntax.limits import Limits
from tailwatch.pipeline.language.syntax.plan import Path

_MOST_LAGS = 64


def local_days(stage: plan.Window, size: Typed, grace: int, compiler: ExpressionCompiler) -> Windowing:
    assert stage.zone is not None
    if stage.step is not None:
        raise misfit("windows of local days do not overlap: leave out every", stage.step.place)
    if size.value not in (DAY, 7 * DAY):
        raise misfit("a window in a time zone is 1d or 7d long", stage.size.place, size)
    zone = zone_of(stage.zone, compiler.compile(stage.zone))
    return Windowing(int(size.value), int(size.value), grace, zone)


class WindowScope(SummaryScope):
    """The fields after a window's `summarize`. In a row, the values of `lag` follow the aggregates."""

    def __init__(
        self,
        columns: Sequence[tuple[Path, Kinds]],
        grouped_by: Mapping[Path, Path | None],
        windowing: Windowing,
        limits: Limits,
    ) -> None:
        super().__init__(columns, grouped_by)
        aggregates = columns[2 + len(grouped_by) :]
        self._aggregates = {path: (number, kinds) for number, (path, kinds) in enumerate(aggregates)}
        self._width, self._windowing, self._limits = len(columns), windowing, limits

    def lag(self, node: plan.Call, distance: Typed) -> Typed:
        name, lags = node.arguments[0], self._windowing.lags
        if not (isinstance(name, plan.Field) and name.path in self._aggregates):
            written = str(name.path[0]) if isinstance(name, plan.Field) else ""
            hint = did_you_mean(written, [str(path[0]) for path in self._aggregates], 0)
            raise misfit(f"lag takes the name of an aggregate of summarize{hint}", name.place)
        number, kinds = self._aggregates[name.path]
        lag = Lag(number, self._distance(distance, node.arguments[1]))
        if lag not in lags:
            lags.append(lag)
        if len(lags) > _MOST_LAGS:
            raise TailwatchError("resource_limit", f"a query has at most {_MOST_LAGS} lags", node.place)
        return Typed(itemgetter(self._width + lags.index(lag)), kinds)

    def _distance(self, operand: Typed, node: plan.Expression) -> int:
        operand = require(operand, DURATION, "lag takes a duration such as 1h", node.place)
        if not isinstance(node, plan.Literal | plan.Parameter):
            raise misfit("the duration of lag is a value or a parameter", node.place)
        if operand.value > self._limits.duration:
            message = f"lag may be at most {format_duration(self._limits.duration)}"
            raise TailwatchError("resource_limit", message, node.place)
        if operand.value == 0 or operand.value % self._windowing.step:
            step = format_duration(self._windowing.step)
            raise misfit(f"lag goes back one or more whole steps of {step}", node.place, operand)
        return int(operand.value)
