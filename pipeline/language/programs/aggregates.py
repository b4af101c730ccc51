"""Check an aggregate's argument, and compile it to give null for each value that the aggregate skips."""

from tailwatch.pipeline.basics.errors import TailwatchError, did_you_mean
from tailwatch.pipeline.basics.values import Duration
from tailwatch.pipeline.language.expressions.compiler import ExpressionCompiler
from tailwatch.pipeline.language.expressions.functions import AGGREGATES, FUNCTIONS, check_arity
from tailwatch.pipeline.language.expressions.typed import DURATION, NUMBER, ORDERED, Evaluate, Kinds, require
from tailwatch.pipeline.language.programs.program import Aggregate
from tailwatch.pipeline.language.syntax.plan import Call


def compile_aggregate(node: Call, compiler: ExpressionCompiler) -> tuple[Aggregate, Kinds]:
    name = node.function
    if name in FUNCTIONS:
        message = f"{name} is not an aggregate; each entry of summarize is one of {', '.join(AGGREGATES)}"
        raise TailwatchError("type_error", message, node.place)
    if name not in AGGREGATES:
        hint = did_you_mean(name, AGGREGATES) or f"; the aggregates are {', '.join(AGGREGATES)}"
        raise TailwatchError("unsupported_capability", f"there is no aggregate {name}{hint}", node.place)
    if name == "count" and not node.arguments:
        return Aggregate("count", lambda _: True), NUMBER
    check_arity(node, 1)
    if name == "count_if":
        passes = compiler.condition(node.arguments[0]).evaluate
        return Aggregate("count", lambda row: passes(row) is True or None), NUMBER
    argument = compiler.compile(node.arguments[0])
    if name == "count":
        return Aggregate(name, argument.evaluate), NUMBER
    if name in ("count_distinct", "min", "max"):
        argument = require(argument, ORDERED, f"{name} takes values that have an order", node.place)
        kinds = NUMBER if name == "count_distinct" else argument.kinds & ORDERED
        return Aggregate(name, scalars(argument.evaluate)), kinds
    advice = "; number() reads a number from a string"
    argument = require(argument, NUMBER | DURATION, f"{name} takes numbers or durations", node.place, advice)
    compiler.uses.needs(node.arguments[0], argument, NUMBER)
    if argument.kinds & NUMBER:
        return Aggregate(name, _only(argument.evaluate, (int, float))), NUMBER
    return Aggregate(name, _only(argument.evaluate, (Duration,)), of_durations=True), DURATION


def scalars(get: Evaluate) -> Evaluate:
    """Wrap a getter so that it gives null for a list or an object."""
    return lambda row: None if type(value := get(row)) in (list, dict) else value


def _only(get: Evaluate, types: tuple[type, ...]) -> Evaluate:
    return lambda row: value if type(value := get(row)) in types else None
