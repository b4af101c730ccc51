"""Check an expression's types, and compile it to a function of one row.

Each node becomes a `Typed`: a closure over those of its operands, with the types that it can return. No query
text ever becomes Python source. The `Scope` decides which fields exist, and how they are read from a row.
"""

from collections.abc import Sequence
from typing import Any

from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.basics.times import parse_duration, parse_time
from tailwatch.pipeline.basics.values import Duration, Timestamp
from tailwatch.pipeline.language.expressions import ages, arithmetic, comparisons, functions
from tailwatch.pipeline.language.expressions.comparisons import Truth
from tailwatch.pipeline.language.expressions.parameters import Parameters
from tailwatch.pipeline.language.expressions.prices import Prices
from tailwatch.pipeline.language.expressions.quantifiers import Budget, ElementScope, quantify
from tailwatch.pipeline.language.expressions.regexes import Regexes, Search
from tailwatch.pipeline.language.expressions.scope import Scope
from tailwatch.pipeline.language.expressions.typed import (
    BOOLEAN,
    LIST,
    NUMBER,
    ONLY_NULL,
    STRING,
    Evaluate,
    Kinds,
    Typed,
    constant,
    derived,
    require,
)
from tailwatch.pipeline.language.expressions.uses import Uses
from tailwatch.pipeline.language.syntax import plan
from tailwatch.pipeline.language.syntax.plan import Expression

_COMPARE_IT = "; compare it with something"


class ExpressionCompiler:
    """Compiles expressions in one scope, and records in `uses` what they assume about the data."""

    def __init__(
        self,
        scope: Scope,
        parameters: Parameters,
        regexes: Regexes | None = None,
        uses: Uses | None = None,
        budget: Budget | None = None,
    ) -> None:
        self.scope = scope
        self.uses = uses or Uses()
        self._parameters = parameters
        self._regexes = regexes or Regexes()
        self._budget = budget or Budget()

    def without_uses(self) -> "ExpressionCompiler":
        """Return a compiler for expressions that the user did not write, which must cause no warning."""
        return ExpressionCompiler(self.scope, self._parameters, self._regexes, None, self._budget)

    def condition(self, node: Expression) -> Typed:
        operand = self._operand(node, BOOLEAN)
        return require(operand, BOOLEAN, "a condition is true or false", node.place, _COMPARE_IT)

    def compile(self, node: Expression) -> Typed:
        match node:
            case plan.Literal():
                return literal(node)
            case plan.Parameter():
                return self._parameters.bind(node)
            case plan.Field():
                field = self.scope.field(node)
                self.uses.read(node, field.path)
                return field
            case plan.ListOf(items):
                operands = list(map(self.compile, items))
                getters = [operand.evaluate for operand in operands]
                return derived(lambda row: [get(row) for get in getters], LIST, *operands)
            case plan.Compare(_, left, right) if ages.is_age(left) or ages.is_age(right):
                return ages.compare_age(node, self.scope.field, self.compile)
            case plan.Compare(symbol, left, right):
                first, second = self.compile(left), self.compile(right)
                self.uses.compared(symbol, left, first, right, [second])
                self.uses.compared(symbol, right, second, left, [first])
                return comparisons.compare(symbol, first, second, node.place)
            case plan.In(value, options, negated):
                operand, choices = self.compile(value), self.options(options)
                self.uses.compared("!=" if negated else "=", value, operand, options, choices)
                found = comparisons.among(operand, choices, node.place)
                return _not(found) if negated else found
            case plan.IsNull(value, negated):
                operand = self.compile(value)
                get = operand.evaluate
                return derived(lambda row: (get(row) is None) is not negated, BOOLEAN, operand)
            case plan.Matches(value, pattern):
                return comparisons.matches(self._operand(value, STRING), self._regex(pattern), node.place)
            case plan.Between(value, start, end):
                operand, low, high = self.compile(value), self.compile(start), self.compile(end)
                self.uses.compared(">=", value, operand, start, [low])
                self.uses.compared("<", value, operand, end, [high])
                return comparisons.between(operand, low, high, node.place)
            case plan.Not(item):
                return _not(self._truth(item))
            case plan.Logic(operator, items):
                return _connect(list(map(self._truth, items)), decisive=operator == "or")
            case plan.Quantified():
                return self._quantified(node)
            case plan.Arithmetic(symbols, items):
                operands = [self._operand(item, NUMBER) for item in items]
                return arithmetic.calculate(symbols, operands, node.place)
            case plan.Negate(item):
                return arithmetic.negate(self._operand(item, NUMBER), node.place)
            case plan.Call("changed", arguments):
                functions.check_arity(node, 1)
                if not isinstance(arguments[0], plan.Field):
                    raise TailwatchError(
                        "type_error", "changed takes a path that begins with resource", node.place
                    )
                changed, path = self.scope.changed(arguments[0]), arguments[0].path
                self.uses.read(arguments[0], path[path.index("resource") :])  # a step's name may come first
                return changed
            case plan.Call("lag", arguments):
                functions.check_arity(node, 2)
                return self.scope.lag(node, self.compile(arguments[1]))
            case plan.Call(_, arguments):
                functions.check_known(node)
                return functions.call(node, list(map(self.compile, arguments)), self._regexes, self.uses)
        raise AssertionError(node)

    def inside(self, node: plan.Quantified) -> tuple[Typed, "ExpressionCompiler"]:
        """Return the list of an `any` or `all`, and the compiler for its condition."""
        needs = f"{node.quantifier} looks in a list"
        elements = require(self._operand(node.elements, LIST), LIST, needs, node.elements.place)
        scope = ElementScope(self.scope, node.name, elements)
        return elements, ExpressionCompiler(scope, self._parameters, self._regexes, self.uses, self._budget)

    def element_row(self, row: Any, element: Any) -> Any:
        """For a compiler that `inside` gave: the row in which its expressions read one element."""
        assert isinstance(self.scope, ElementScope)
        return self.scope.row_with(row, element, self._budget)

    def _quantified(self, node: plan.Quantified) -> Typed:
        elements, inner = self.inside(node)
        assert isinstance(inner.scope, ElementScope)
        condition, prices = inner.condition(node.condition), Prices(self._parameters, self._regexes)
        return quantify(node, inner.scope, elements, condition, prices, self._budget)

    def _operand(self, node: Expression, wanted: Kinds) -> Typed:
        operand = self.compile(node)
        self.uses.needs(node, operand, wanted)
        return operand

    def _truth(self, node: Expression) -> Typed:
        operand = self._operand(node, BOOLEAN)
        if operand.kinds == ONLY_NULL:
            return operand
        return require(operand, BOOLEAN, "and, or and not take conditions", node.place, _COMPARE_IT)

    def _regex(self, node: Expression) -> Search:
        needs = "matches takes a regular expression in a string"
        return self._regexes.compile(require(self.compile(node), STRING, needs, node.place), node.place)

    def options(self, node: Expression) -> list[Typed]:
        """Compile the right side of `in`, which is a written list or a parameter, to its elements."""
        if isinstance(node, plan.ListOf):
            return list(map(self.compile, node.items))
        options = require(self.compile(node), LIST, "in takes a list", node.place, '; give it as ["a", "b"]')
        return [constant(value, options.parameter) for value in options.value]


def literal(node: plan.Literal) -> Typed:
    if node.value_type == "timestamp":
        return constant(Timestamp(parse_time(str(node.value)) or 0))
    if node.value_type == "duration":
        return constant(Duration(parse_duration(str(node.value)) or 0))
    return constant(node.value)


def all_of(conditions: Sequence[Typed]) -> Typed:
    return conditions[0] if len(conditions) == 1 else _connect(conditions, decisive=False)


def _not(operand: Typed) -> Typed:
    get = operand.evaluate

    def evaluate(row: Any) -> Truth:
        value = get(row)
        return not value if type(value) is bool else None

    return derived(evaluate, BOOLEAN, operand)


def _connect(operands: Sequence[Typed], decisive: bool) -> Typed:
    """Join operands by `or` if `decisive` is true, else by `and`. One operand of that value decides."""
    getters: list[Evaluate] = [operand.evaluate for operand in operands]
    otherwise = not decisive

    def evaluate(row: Any) -> Truth:
        result: Truth = otherwise
        for get in getters:
            value = get(row)
            if value is not otherwise:
                result = decisive if value is decisive else None
                if result is not None:
                    break
        return result

    return derived(evaluate, BOOLEAN, *operands)
