"""The price of each operation, in units of work of about a nanosecond.

An operation has a price for each byte that it is given. The *weight* of a field or constant is the sum of the
prices of all that an expression does with it. `programs/costs.py` adds the weights up for a whole query.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from tailwatch.pipeline.language.expressions.parameters import Parameters
from tailwatch.pipeline.language.expressions.regexes import Regexes
from tailwatch.pipeline.language.syntax import plan
from tailwatch.pipeline.language.syntax.plan import Expression, Node

COPY, SCAN, WALK = 1, 4, 32
"""The prices per byte of copying a value, scanning a string, and walking a list or object in Python."""
OPERATION = 100
"""The price of evaluating one node, whatever its operands are."""
MOST_COLLECTED = 100

_PRICES = {
    **dict.fromkeys(("length", "coalesce", "count", "if", "lag", "age", "hour", "weekday"), 0),
    **dict.fromkeys(("lower", "upper", "starts_with", "number", "timestamp"), SCAN),
}
_PASS_IT_ON = frozenset("coalesce if lower upper version min max last lag".split())
"""The functions whose result can be as large as an argument."""
_TO_TEXT = ("concat", "string")
_SLOW: dict[object, int] = {
    **dict.fromkeys((plan.Matches, "version", "timestamp"), 10),
    **dict.fromkeys(("round", "hour", "weekday", "extract", *_TO_TEXT), 30),
}
"""In a loop, these count as several operations, because they are slow even on the smallest values."""
_Constant = plan.Literal | plan.Parameter
_ANY_EXPRESSION = 10_000
"""The price of a regular expression that has not been compiled yet."""
_WILDCARDS = re.compile(r"[.\[(\\?*+]")

Weighed = tuple[Node, int]


class Prices(NamedTuple):
    """Weighs expressions. Without parameters and regular expressions, it prices compiling them."""

    parameters: Parameters | None = None
    regexes: Regexes | None = None
    in_loop: Callable[["Prices", plan.Quantified], Iterator[Weighed]] | None = None
    """Yields the weights for an `any` or `all`. By default they are those of `once`."""

    def weights(self, root: Node, weight: int = 0) -> Iterator[Weighed]:
        """Yield each field, parameter and literal with its weight, given the weight of the result.

        A `concat` or `string` is yielded too, since it makes some text even from operands that weigh nothing.
        """
        pending = [(root, weight)]
        while pending:
            node, weight = pending.pop()
            if isinstance(node, plan.Field | _Constant) or _is_call(node, *_TO_TEXT):
                yield node, weight
            if isinstance(node, plan.Quantified):
                yield from (self.in_loop or once)(self, node)
            else:
                pending += self._operands(node, weight)

    def size_of(self, node: Node) -> int:
        """Return about how many bytes a constant has."""
        return rough_size(self._value_of(node))

    def _operands(self, node: Node, weight: int) -> list[Weighed]:
        """Return the operands and their weights. They inherit `weight` only if the result can be as large."""
        to_prepare = self.regexes is None  # a constant is prepared once, and then costs nothing for a row
        match node:
            case plan.Matches(value, pattern):
                return [(value, self._of_regex(pattern)), (pattern, COPY * to_prepare)]
            case plan.Call("extract", (value, pattern)):
                return [
                    (value, self._of_regex(pattern, captures=True) + weight),
                    (pattern, COPY * to_prepare),
                ]
            case plan.Compare(_, left, right) if isinstance(left, _Constant) or isinstance(right, _Constant):
                return [
                    (side, COPY * (to_prepare or not isinstance(side, _Constant))) for side in (left, right)
                ]
            case plan.Compare():
                price = WALK
            case plan.In(value, options):
                listed = options.items if isinstance(options, plan.ListOf) else ()
                fields = sum(not isinstance(each, _Constant) for each in listed)
                return [(value, COPY + WALK * fields), (options, WALK * (to_prepare or fields > 0))]
            case plan.Call("collect", (value, count)):
                most = count.value if isinstance(count, plan.Literal) else None
                most = most if type(most) is int and 0 < most < MOST_COLLECTED else MOST_COLLECTED
                return [(value, WALK + most * (COPY + weight)), (count, 0)]
            case plan.Call(function, arguments) if function in _TO_TEXT:
                return [(each, WALK + weight * (1 + _may_hold_text(each))) for each in arguments]
            case plan.Call(function):
                price = _PRICES.get(function, WALK) + weight * (function in _PASS_IT_ON)
            case plan.ListOf() | plan.SortKey():
                price = weight
            case _:
                price = 0
        return [(child, price) for child in node.children()]

    def _value_of(self, node: Node) -> Any:
        if isinstance(node, plan.Parameter) and self.parameters:
            return self.parameters.bind(node).value
        return node.value if isinstance(node, plan.Literal) else None

    def _of_regex(self, node: Expression, captures: bool = False) -> int:
        """RE2 keeps a thread for each partial match, and counted repeats such as {900} make many of those.

        To capture, it steps through the match in a slower way, and each thread copies every group.
        """
        pattern = self._value_of(node)
        if self.regexes is None or type(pattern) is not str:
            return _ANY_EXPRESSION
        instructions = self.regexes.instructions_of(pattern, captures)
        if captures:
            return instructions * (8 + pattern.count("(") // 4)
        if "{" in pattern:
            return 2 * instructions
        longest_word = max(map(len, pattern.split("|")))
        return min(2 * instructions, longest_word + instructions // 64 + 8 * len(_WILDCARDS.findall(pattern)))


def once(prices: Prices, loop: plan.Quantified) -> Iterator[Weighed]:
    """Weigh a loop as if its condition were tried once. The loop itself counts the rest as it runs."""
    yield from prices.weights(loop.elements)
    yield from (each for each in prices.weights(loop.condition) if not _is_element(each[0], loop))


def by_size_of_list(prices: Prices, loop: plan.Quantified) -> Iterator[Weighed]:
    """Put all of a loop's work on its list, in which an element takes at least two bytes.

    If the work is not in proportion to the list's size, the loop itself is yielded.
    """
    lists = loop.elements.children() if _is_call(loop.elements, "coalesce") else [loop.elements]
    is_linear = all(isinstance(each, plan.Field) or each == plan.ListOf(()) for each in lists)
    per_byte, per_element = 0, OPERATION * operations_in(loop.condition)
    for leaf, weight in prices.weights(loop.condition):
        if _is_element(leaf, loop):
            per_byte += weight
        elif isinstance(leaf, plan.Literal | plan.Call):
            per_element += weight * prices.size_of(leaf)
        elif weight or isinstance(leaf, plan.Quantified):
            is_linear = False
    yield from prices.weights(loop.elements, per_byte + per_element // 2) if is_linear else [(loop, 0)]


def only_its_list(prices: Prices, loop: plan.Quantified) -> Iterator[Weighed]:
    return prices.weights(loop.elements)


def operations_in(root: Node) -> int:
    """Count the operations for one row, without those in the conditions of its loops."""
    count, pending = 0, [root]
    while pending:
        node = pending.pop()
        count += _SLOW.get(node.function if isinstance(node, plan.Call) else type(node), 1)
        pending += [node.elements] if isinstance(node, plan.Quantified) else node.children()
    return count


def rough_size(value: Any) -> int:
    if type(value) is list:
        return sum(len(each) + 3 if type(each) is str else 8 for each in value)
    if type(value) is dict:
        return sum(len(each) for each in value.values() if type(each) is str)
    return len(value) if type(value) is str else 8


def _is_element(node: Node, loop: plan.Quantified) -> bool:
    return isinstance(node, plan.Field) and node.path[0] == loop.name


def _is_call(node: Node, *functions: str) -> bool:
    return isinstance(node, plan.Call) and node.function in functions


def _may_hold_text(node: Node) -> bool:
    """Whether it may be a list that the query has made. Writing that as text can double each string in it."""
    return isinstance(node, plan.ListOf) or _is_call(node, "coalesce", "if")
