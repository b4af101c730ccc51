"""A query that has been checked and compiled. Times and durations here are in milliseconds."""

from collections.abc import Callable
from datetime import tzinfo
from fractions import Fraction
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from tailwatch.pipeline.basics.times import HOUR
from tailwatch.pipeline.language.expressions.compiler import ExpressionCompiler
from tailwatch.pipeline.language.expressions.typed import Evaluate
from tailwatch.pipeline.language.expressions.uses import Use
from tailwatch.pipeline.language.programs.costs import Cost
from tailwatch.pipeline.language.programs.shapes import Shape
from tailwatch.pipeline.language.programs.terms import Term
from tailwatch.pipeline.language.syntax.limits import Limits
from tailwatch.pipeline.language.syntax.plan import Expression, Plan
from tailwatch.pipeline.log.entries import JsonObject

Key = Callable[[Any], bytes]


_CLOCK_CHANGE = 3 * HOUR
"""The most by which a zone sets its clocks back."""


class Lag(NamedTuple):
    """A use of `lag`: the index of its aggregate, and how much earlier its window began."""

    aggregate: int
    distance: int


class Windowing(Struct):
    """A compiled `window` stage."""

    size: int
    step: int
    grace: int
    zone: tzinfo | None = None
    """With a zone, the durations of the window and its lags count local days."""
    lags: list[Lag] = []

    @property
    def longest_lag(self) -> int:
        return max((lag.distance for lag in self.lags), default=0)

    @property
    def slack(self) -> int:
        """How much longer than their durations say a run of its windows may last."""
        return _CLOCK_CHANGE if self.zone else 0


class Aggregate(Struct):
    """One column of `summarize`."""

    function: str
    argument: Evaluate
    """This gives None for each row that the function skips."""
    of_durations: bool = False
    share: Fraction = Fraction(0)
    """For min, max and percentiles: the share of the values that are at most the result."""
    most: int = 0
    """For collect: how many values it keeps."""
    check_size: Callable[[int], object] = int
    """For collect: raises LimitError if values of this size could not be delivered."""


class Summary(Struct):
    """The compiled `group by` and `summarize` stages."""

    keys: list[Evaluate]
    aggregates: list[Aggregate]


class PatternStep(Struct):
    """One step of a pattern. `captures` read the values that an attempt stores from the step's event."""

    condition: Evaluate
    unless: Evaluate | None
    """The X of `not X until`. In the first step, it is tried on the events before the attempt."""
    must_be_next: bool
    captures: list[Evaluate]


class Join(Struct):
    """How to find the attempts for which an event could satisfy one condition. `joins.py` explains it."""

    may_fit: Evaluate | None = None
    of_event: list[Evaluate] = []
    of_attempt: list[Evaluate] = []
    """Each value must equal the one at the same index of `of_event`."""


class Pattern(Struct):
    """A compiled `match` stage."""

    partition: list[Evaluate]
    steps: list[PatternStep]
    silence: Evaluate | None
    """The X of a last `then not X`."""
    within: int
    grace: int
    joins: list[list[Join]]
    """At index n are the joins for an attempt that has taken n events: one for each condition that can
    advance or end it.
    """


class Lookup(Struct):
    """A compiled `lookup` stage."""

    name: str
    accepts: Evaluate | None
    """The terms that read only the resource that is looked up."""
    of_resource: list[Evaluate]
    of_row: list[Evaluate]
    """Each value must equal the one at the same index of `of_resource`."""
    captures: list[Evaluate]
    """These read the values that are kept of the resource."""
    term: Term


class Clause(NamedTuple):
    """One condition of a query, with the compiler of its place, which can compile any of its parts again."""

    stage: Literal["where", "lookup", "count_if", "step", "unless", "having", "until"]
    condition: Expression
    expressions: ExpressionCompiler
    name: str | None = None
    """The name of its lookup, aggregate or step."""
    step: int | None = None
    """In a pattern, how many events an attempt has taken before this condition."""


class Program(Struct, weakref=True):
    """All that an operator needs to run a query. It holds no state, so subscriptions can share it."""

    plan: Plan
    shape: Shape
    limits: Limits
    project: Callable[[Any], JsonObject]
    cost: Cost = Cost(0, 0)
    regex_bytes: int = 0
    """The most memory that the query's regular expressions can take."""
    parameter_types: dict[str, str] = {}
    where: Evaluate | None = None
    """The first conditions, as far as they read only the event or the resource itself."""
    lookups: list[Lookup] = []
    joined_where: Evaluate | None = None
    """The rest of the first conditions, which read a partner or an age."""
    captures: list[Evaluate] = []
    """Only a view that stores its rows has these. They read the values that it keeps of a resource."""
    has_ages: bool = False
    check_partner: Callable[[Any], None] | None = None
    """Like the check in `cost`, for a resource that a lookup may find."""
    term: Term | None = None
    """What the index tests. Without it, the query is tried on every event of its workspaces."""
    windowing: Windowing | None = None
    summary: Summary | None = None
    pattern: Pattern | None = None
    having: Evaluate | None = None
    """The `where` after `summarize` or `match`."""
    sort_key: Key | None = None
    limit: int | None = None
    hold: int | None = None
    until: Evaluate | None = None
    keep: int | None = None
    columns: list[str] = []
    """The keys that the query's rows may have."""
    text: str = ""
    """The query text, which the places in `plan` point into."""
    uses: list[Use] = []
    since: int | None = None
    """The earliest event time that the conditions accept, or None if they do not mention time."""

    @property
    def has_timers(self) -> bool:
        return bool(self.windowing or self.pattern or self.hold or self.keep or self.has_ages)

    @property
    def holds_rows(self) -> bool:
        """Whether `for`, `until` or `keep` has a say in which rows the view has."""
        return bool(self.hold or self.until or self.keep)

    @property
    def lingers(self) -> bool:
        """Whether a resource can be in the view although it fails the first conditions."""
        return not self.summary and bool(self.until or self.keep)

    @property
    def needs_all_history(self) -> bool:
        """With both `for` and `keep`, a row that passes only now and then can stay for ever."""
        return bool(self.until or (self.hold and self.keep))

    @property
    def loads_first(self) -> bool:
        """Whether it needs the resources as they were at the start of any history that it reads."""
        return bool(self.lookups or self.captures or (self.summary and self.holds_rows))
