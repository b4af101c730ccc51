"""A query that has been checked and compiled: all that an operator needs to run it."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from tailwatch.pipeline.language.expressions.typed import Evaluate
from tailwatch.pipeline.language.expressions.uses import Use
from tailwatch.pipeline.language.programs.costs import Cost
from tailwatch.pipeline.language.programs.shapes import Shape
from tailwatch.pipeline.language.programs.terms import Term
from tailwatch.pipeline.language.syntax.limits import Limits
from tailwatch.pipeline.language.syntax.plan import Plan
from tailwatch.pipeline.log.entries import JsonObject

Key = Callable[[Any], bytes]


class Windowing(Struct):
    size: int
    step: int
    grace: int


class Aggregate(Struct):
    function: str
    argument: Evaluate
    """Gives None for whatever the function skips."""
    of_durations: bool = False


class Summary(Struct):
    keys: list[Evaluate]
    aggregates: list[Aggregate]


class PatternStep(Struct):
    condition: Evaluate
    unless: Evaluate | None
    must_be_next: bool
    captures: list[Evaluate]


class Join(Struct):
    """What an event must have to fit one condition of an attempt.
    `tailwatch.pipeline.language.programs.joins` makes it.
    """

    may_fit: Evaluate | None = None
    of_event: list[Evaluate] = []
    of_attempt: list[Evaluate] = []
    """Each must equal its counterpart in `of_event`."""


class Pattern(Struct):
    partition: list[Evaluate]
    steps: list[PatternStep]
    silence: Evaluate | None
    """The X of a last `then not X`."""
    within: int
    grace: int
    joins: list[list[Join]]
    """By how many events an attempt has taken: one for each condition that can then move it on or end it."""


class Program(Struct, weakref=True):
    plan: Plan
    shape: Shape
    limits: Limits
    project: Callable[[Any], JsonObject]
    cost: Cost = Cost(0, 0)
    regex_bytes: int = 0
    """The most memory that its regular expressions can take."""
    parameter_types: dict[str, str] = {}
    where: Evaluate | None = None
    term: Term | None = None
    """What it is indexed by. Without one, it is tried on every event of its workspaces."""
    windowing: Windowing | None = None
    summary: Summary | None = None
    pattern: Pattern | None = None
    having: Evaluate | None = None
    """The `where` after `summarize` or `match`."""
    sort_key: Key | None = None
    limit: int | None = None
    hold: int | None = None
    columns: list[str] = []
    """The keys that its rows may have."""
    text: str = ""
    """What the places in its plan point into."""
    uses: list[Use] = []
    since: int | None = None
    """The earliest event time that its conditions let through, if they speak of time."""

    @property
    def has_timers(self) -> bool:
        return bool(self.windowing or self.pattern or self.hold)
