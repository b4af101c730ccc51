"""Check an aggregate's argument, and compile it to give null for each value that the aggregate skips."""

from fractions import Fraction

from tailwatch.pipeline.basics.errors import TailwatchError, did_you_mean
from tailwatch.pipeline.basics.values import Duration
from tailwatch.pipeline.language.expressions.compiler import ExpressionCompiler
from tailwatch.pipeline.language.expressions.functions import AGGREGATES, FUNCTIONS, check_arity
from tailwatch.pipeline.language.expressions.prices import MOST_COLLECTED
from tailwatch.pipeline.language.expressions.typed import (
    DURATION,
    LIST,
    NUMBER,
    ORDERED,
    Evaluate,
    Kinds,
    Typed,
    misfit,
    require,
)
from tailwatch.pipeline.language.programs.program import Aggregate, Program
from tailwatch.pipeline.language.syntax.plan import Call

_PERCENTS = {"min": 0, "p50": 50, "p95": 95, "p99": 99, "max": 100}


def compile_aggregate(node: Call, compiler: ExpressionCompiler, program: Program) -> tuple[Aggregate, Kinds]:
    name = node.function
    if name in FUNCTIONS:
        message = f"{name} is not an aggregate; each entry of summarize is one of {', '.join(AGGREGATES)}"
        raise TailwatchError("type_error", message, node.place)
    if name not in AGGREGATES:
        hint = did_you_mean(name, AGGREGATES) or f"; the aggregates are {', '.join(AGGREGATES)}"
        raise TailwatchError("unsupported_capability", f"there is no aggregate {name}{hint}", node.place)
    if name == "count" and not node.arguments:
        return Aggregate("count", lambda _: True), NUMBER
    check_arity(node, 2 if name in ("percentile", "collect") else 1)
    if name == "count_if":
        passes = compiler.condition(node.arguments[0]).evaluate
        return Aggregate("count", lambda row: passes(row) is True or None), NUMBER
    argument = compiler.compile(node.arguments[0])
    if name == "count":
        return Aggregate(name, argument.evaluate), NUMBER
    if name == "last":
        if program.plan.source == "resources":
            message = "last goes by the order of events: write from events with a window, or use max"
            raise TailwatchError("unsupported_capability", message, node.place)
        return Aggregate(name, _numbered(argument.evaluate)), argument.kinds
    share = _share(node, compiler) if name == "percentile" else Fraction(_PERCENTS.get(name, 0), 100)
    if name in ("count_distinct", "min", "max", "collect"):
        argument = require(argument, ORDERED, f"{name} takes values that have an order", node.place)
        aggregate = Aggregate(name, scalars(argument.evaluate), share=share)
        if name == "collect":
            aggregate.most, aggregate.check_size = _most(node, compiler), program.limits.check_row
        return aggregate, {"count_distinct": NUMBER, "collect": LIST}.get(name, argument.kinds & ORDERED)
    advice = "; number() reads a number from a string"
    argument = require(argument, NUMBER | DURATION, f"{name} takes numbers or durations", node.place, advice)
    compiler.uses.needs(node.arguments[0], argument, NUMBER)
    if argument.kinds & NUMBER:
        return Aggregate(name, _only(argument.evaluate, (int, float)), share=share), NUMBER
    return Aggregate(name, _only(argument.evaluate, (Duration,)), of_durations=True, share=share), DURATION


def _share(node: Call, compiler: ExpressionCompiler) -> Fraction:
    needs = "percentile takes a constant above 0 and up to 100, as in percentile(x, 99.9)"
    percent = _constant(node, compiler, needs)
    if not 0 < percent.value <= 100:
        raise misfit(needs, node.arguments[1].place, percent)
    return Fraction(repr(percent.value)) / 100  # as it is written: the float 99.9 is a little more


def _most(node: Call, compiler: ExpressionCompiler) -> int:
    needs = "collect takes a constant whole number above 0, as in collect(resource.id, 10)"
    most, place = _constant(node, compiler, needs), node.arguments[1].place
    if most.value < 1 or most.value % 1:
        raise misfit(needs, place, most)
    if most.value > MOST_COLLECTED:
        raise TailwatchError("resource_limit", f"collect keeps at most {MOST_COLLECTED} values", place)
    return int(most.value)


def _constant(node: Call, compiler: ExpressionCompiler, needs: str) -> Typed:
    operand = compiler.compile(node.arguments[1])
    if not (operand.is_constant and type(operand.value) in (int, float)):
        raise misfit(needs, node.arguments[1].place, operand)
    return operand


def _numbered(get: Evaluate) -> Evaluate:
    """Pair each value with its event's place in the log."""
    return lambda event: None if (value := get(event)) is None else [event.global_seq, value]


def scalars(get: Evaluate) -> Evaluate:
    """Wrap a getter so that it gives null for a list or an object."""
    return lambda row: None if type(value := get(row)) in (list, dict) else value


def _only(get: Evaluate, types: tuple[type, ...]) -> Evaluate:
    return lambda row: value if type(value := get(row)) in types else None
