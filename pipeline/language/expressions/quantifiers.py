"""`any` and `all`, which try a condition on each element of a list.

Loops can nest, so their work cannot always be told from the size of a row. In a heavy query they count it as
they go, and stop the query at their share of the limit. The count depends only on the query and the row.
"""

from collections.abc import Mapping
from operator import itemgetter
from typing import Any

from msgspec.structs import replace

from tailwatch.pipeline.basics.errors import LimitError
from tailwatch.pipeline.basics.values import size_of
from tailwatch.pipeline.language.expressions.fields import EACH, below
from tailwatch.pipeline.language.expressions.prices import OPERATION, Prices, only_its_list, operations_in
from tailwatch.pipeline.language.expressions.scope import Scope
from tailwatch.pipeline.language.expressions.typed import ANY, BOOLEAN, JSON, ONLY_NULL, Typed, kinds_of
from tailwatch.pipeline.language.expressions.uses import open_root
from tailwatch.pipeline.language.syntax import plan

# Inside a loop, a row is a list: the row outside all loops, a list that holds the units of work that remain,
# and the element of each loop from the outermost on.
_OUTER, _LEFT, _FIRST_ELEMENT = range(3)
_METERING = 8 * OPERATION


class Budget:
    """The work that each outermost loop of one query may do for one row."""

    units: int | None = None
    """This is set once the query has been priced. It stays None if the query is too light to need counting.
    """


class ElementScope(Scope):
    """The fields in the condition of `any` or `all`: the element, and all that exist around the loop."""

    def __init__(self, outer: Scope, name: str, elements: Typed) -> None:
        self.outer, self._name = outer, name
        self.slot: int = outer.slot + 1 if isinstance(outer, ElementScope) else _FIRST_ELEMENT
        path = elements.path
        self._path = (*path, EACH) if path and open_root(path) else None
        self._kinds = JSON if path else ANY
        if elements.is_constant and type(elements.value) is list and elements.value:
            self._kinds = ONLY_NULL.union(*(kinds_of(type(each)) for each in elements.value))

    def field(self, node: plan.Field) -> Typed:
        if node.path[0] != self._name:
            return self.lifted(self.outer.field(node))
        element, rest = Typed(itemgetter(self.slot), self._kinds, path=self._path), node.path[1:]
        if not rest:
            return element
        kinds = JSON if self._path else ANY
        return Typed(below(element.evaluate, rest), kinds, path=self._path and (*self._path, *rest))

    def changed(self, node: plan.Field) -> Typed:
        return self.lifted(self.outer.changed(node))

    def lag(self, node: plan.Call, distance: Typed) -> Typed:
        return self.lifted(self.outer.lag(node, distance))

    def row_with(self, row: Any, element: Any, budget: Budget) -> list[Any]:
        """Make a row inside the loop from the row around it."""
        if self.slot > _FIRST_ELEMENT:
            return [*row, element]
        return [row, None if budget.units is None else [budget.units], element]

    def lifted(self, typed: Typed) -> Typed:
        """Make an expression of the scope around the loop read a row inside it."""
        if typed.is_constant or self.slot > _FIRST_ELEMENT:
            return typed
        get = typed.evaluate
        return replace(typed, evaluate=lambda row: get(row[_OUTER]))


def quantify(
    node: plan.Quantified,
    scope: ElementScope,
    elements: Typed,
    condition: Typed,
    prices: Prices,
    budget: Budget,
) -> Typed:
    """An element for which the condition is unknown does not pass, so only a missing list gives null."""
    get_list, test, is_any = elements.evaluate, condition.evaluate, node.quantifier == "any"
    row_with = scope.row_with
    price, weights = _price_of_a_try(node, prices)
    reads = [(scope.field(plan.Field(path)).evaluate, weight) for path, weight in weights.items()]

    def evaluate(row: Any) -> bool | None:
        found = get_list(row)
        if type(found) is not list:
            return None
        inner = row_with(row, None, budget)
        left = inner[_LEFT]
        for inner[-1] in found:
            if left:
                left[0] -= price + sum([weight * size_of(get(inner)) for get, weight in reads])
                if left[0] < 0:
                    raise LimitError(
                        f"{node.quantifier}() would do too much work for one row, so the query has stopped; "
                        "use fewer or simpler loops over long lists, or raise limits.work"
                    )
            if (test(inner) is True) is is_any:
                return is_any
        return not is_any

    return Typed(evaluate, BOOLEAN)


def _price_of_a_try(node: plan.Quantified, prices: Prices) -> tuple[int, Mapping[plan.Path, int]]:
    """Return the fixed price of trying the condition once, and the weight of each field that it reads."""
    price, weights = _METERING + OPERATION * operations_in(node.condition), dict[plan.Path, int]()
    for leaf, weight in prices._replace(in_loop=only_its_list).weights(node.condition):
        if not isinstance(leaf, plan.Field):
            price += weight * prices.size_of(leaf)
        elif weight:
            weights[leaf.path] = weights.get(leaf.path, 0) + weight
    return price, weights
