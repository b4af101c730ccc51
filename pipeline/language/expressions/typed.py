"""A compiled expression, and what is known about its value before any event is seen."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from tailwatch.pipeline.basics.errors import Code, Place, TailwatchError
from tailwatch.pipeline.basics.values import Duration, Timestamp, Value, Version, to_json
from tailwatch.pipeline.language.syntax.plan import Path

Evaluate = Callable[[Any], Value]
Kinds = frozenset[str]
"""The types that a value may have when it is not null."""

BOOLEAN = frozenset({"boolean"})
NUMBER = frozenset({"number"})
STRING = frozenset({"string"})
LIST = frozenset({"list"})
OBJECT = frozenset({"object"})
TIMESTAMP = frozenset({"timestamp"})
DURATION = frozenset({"duration"})
VERSION = frozenset({"version"})
ONLY_NULL: Kinds = frozenset()
JSON = BOOLEAN | NUMBER | STRING | LIST | OBJECT
ORDERED = BOOLEAN | NUMBER | STRING | TIMESTAMP | DURATION | VERSION
ANY = JSON | ORDERED

_KINDS: dict[type, Kinds] = {
    bool: BOOLEAN,
    int: NUMBER,
    float: NUMBER,
    str: STRING,
    list: LIST,
    dict: OBJECT,
    Timestamp: TIMESTAMP,
    Duration: DURATION,
    Version: VERSION,
    type(None): ONLY_NULL,
}


class Typed(Struct):
    """A function of one row, with the types that it can return."""

    evaluate: Evaluate
    kinds: Kinds
    is_constant: bool = False
    parameter: str | None = None
    """The parameter that decided `kinds`. If they do not fit, the error is `invalid_parameter`."""
    reading: "Typed | None" = None
    """For a string parameter such as "5m": the duration or timestamp that it spells."""
    chosen: "Typed | None" = None
    """This is set to `reading` once the query has used the parameter as that type."""
    path: Path | None = None
    """The field of an event or resource that this reads, even if the query uses an alias for it."""

    @property
    def value(self) -> Value:
        return self.evaluate(None)

    def fitted(self, wanted: Kinds) -> "Typed":
        """Return `reading` if it has a wanted type and the string does not. Otherwise return self."""
        if self.reading and not self.kinds & wanted and self.reading.kinds & wanted:
            self.chosen = self.reading
            return self.reading
        return self

    def as_json(self) -> Evaluate:
        evaluate = self.evaluate
        # A field's list is JSON already, but a list that is written in a query can hold a timestamp.
        if self.kinds <= (JSON if self.path else JSON - LIST):
            return evaluate
        return lambda row: to_json(evaluate(row))

    def describe(self) -> str:
        if self.kinds == JSON:
            return "a JSON value"
        noun = " or ".join(sorted(self.kinds))
        noun = "null" if not noun else f"an {noun}" if noun[0] == "o" else f"a {noun}"
        return f"${self.parameter}, which is {noun}" if self.parameter else noun


def kinds_of(value_type: type) -> Kinds:
    return _KINDS[value_type]


def types_of(kinds: Kinds) -> frozenset[type]:
    return frozenset(value_type for value_type, its_kinds in _KINDS.items() if its_kinds & kinds)


def constant(value: Value, parameter: str | None = None) -> Typed:
    return Typed(lambda _: value, _KINDS[type(value)], True, parameter)


def derived(evaluate: Evaluate, kinds: Kinds, *operands: Typed) -> Typed:
    """Return the result of an operation. It is computed now if all its operands are constants."""
    if all(operand.is_constant for operand in operands):
        value = evaluate(None)
        return Typed(lambda _: value, kinds, True)
    return Typed(evaluate, kinds)


def misfit(message: str, place: Place | None, *operands: Typed) -> TailwatchError:
    """Return the error for an operation that can never work on these operands."""
    code: Code = "invalid_parameter" if any(operand.parameter for operand in operands) else "type_error"
    return TailwatchError(code, message, place)


def require(operand: Typed, wanted: Kinds, needs: str, place: Place | None, advice: str = "") -> Typed:
    """Return the operand if it can have a wanted type. Otherwise raise an error that begins with `needs`."""
    operand = operand.fitted(wanted)
    if operand.kinds & wanted:
        return operand
    if operand.parameter and wanted & STRING:
        advice = "; give the parameter as a quoted string"
    raise misfit(f"{needs}, not {operand.describe()}{advice}", place, operand)
