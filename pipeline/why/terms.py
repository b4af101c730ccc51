"""Compile each part of a rule's conditions by itself, and report what it gives for a row.

Every value comes from the compiler of the clause, so `and`, `or` and null are not worked out a second time.
A field that is compared with a secret parameter is never shown, in any term, since it may equal the secret.
"""

from collections.abc import Collection, Generator, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from tailwatch.pipeline.basics.times import EARLIEST, format_time
from tailwatch.pipeline.basics.values import to_json
from tailwatch.pipeline.language.expressions.ages import CLOCK, is_age, time_of
from tailwatch.pipeline.language.expressions.compiler import ExpressionCompiler
from tailwatch.pipeline.language.expressions.typed import Evaluate
from tailwatch.pipeline.language.programs.program import Clause
from tailwatch.pipeline.language.syntax import plan
from tailwatch.pipeline.language.syntax.printer import print_expression
from tailwatch.pipeline.why.findings import Condition, Timer

_LONGEST_VALUE = 1000
_REPORT_BYTES = 512 * 1024
_TERM_BYTES = 100
_ELEMENTS = 5
_MOST_TIMERS = 100


class _Loop(NamedTuple):
    """An `any` or `all`."""

    get_list: Evaluate
    inside: ExpressionCompiler
    condition: "Term"
    is_any: bool


class Term(msgspec.Struct):
    """One compiled part of a condition."""

    text: str
    evaluate: Evaluate
    reads: dict[str, Evaluate] = {}
    terms: list["Term"] = []
    loop: _Loop | None = None
    age: tuple[Evaluate, Evaluate] | None = None
    """For a comparison of an age, the functions that give its time and the clock."""
    withheld: bool = False


class Terms:
    """The terms of one rule. Compiling them may make the rule keep more fields, so do it before it runs."""

    def __init__(self, clauses: Sequence[Clause], secrets: Collection[str], shows_parameters: bool) -> None:
        self._secrets, self._shows_parameters = secrets, shows_parameters
        self._guarded = {
            _place_of(field, clause.expressions)
            for clause in (clauses if secrets else ())
            for leaf in _leaves(clause.condition)
            if self._has_secret(leaf)
            for field in plan.free_fields(leaf)
        }
        self.by_clause = [(clause, self._of_clause(clause)) for clause in clauses]

    def guards(self, path: plan.Path) -> bool:
        """Whether a path below a resource overlaps one that is compared with a secret."""
        return any(path[: len(each)] == each[: len(path)] for each in self._guarded)

    def _of_clause(self, clause: Clause) -> list[Term]:
        condition, compiler = clause.condition, clause.expressions.without_uses()
        is_and = isinstance(condition, plan.Logic) and condition.operator == "and"
        parts = condition.items if isinstance(condition, plan.Logic) and is_and else [condition]
        terms = [self._term(part, compiler, False) for part in parts]
        if clause.stage != "lookup":
            return terms
        partner_id = plan.Field((str(clause.name), "id"))
        found = Term(
            f"lookup {print_expression(plan.Field(partner_id.path[:1]))} where {print_expression(condition)}",
            compiler.compile(plan.IsNull(partner_id, negated=True)).evaluate,
            terms=terms,
        )
        self._add_read(found, partner_id, compiler, False)
        return [found]

    def _term(self, node: plan.Expression, compiler: ExpressionCompiler, is_guarded: bool) -> Term:
        term = Term(print_expression(node), compiler.compile(node).evaluate)
        if isinstance(node, plan.Logic | plan.Not):
            term.terms = [self._term(part, compiler, is_guarded) for part in _operands(node)]
        elif self._has_secret(node):
            term.withheld = True
        elif isinstance(node, plan.Quantified):
            elements, inside = compiler.inside(node)
            self._add_read(term, node.elements, compiler, is_guarded)
            condition = self._term(node.condition, inside, term.withheld)
            term.loop = _Loop(elements.evaluate, inside, condition, node.quantifier == "any")
        else:
            for part in _worth_showing(node):
                self._add_read(term, part, compiler, is_guarded)
            for side in _operands(node):
                if is_age(side) and not term.withheld:
                    clock = compiler.scope.field(plan.Field((CLOCK,))).evaluate
                    term.age = time_of(side, compiler.scope.field, compiler.compile), clock
        return term

    def _add_read(
        self, term: Term, node: plan.Expression, compiler: ExpressionCompiler, is_guarded: bool
    ) -> None:
        if is_age(node):
            is_guarded = is_guarded or any(
                self.guards(_place_of(each, compiler)) for each in plan.free_fields(node) if each.path[1:]
            )
        elif self._guarded and not is_guarded:
            is_guarded = any(self.guards(_place_of(each, compiler)) for each in plan.free_fields(node))
        has_parameter = any(isinstance(each, plan.Parameter) for each in plan.nodes(node))
        if is_guarded or (has_parameter and not self._shows_parameters):
            term.withheld = True
        elif is_age(node):
            get_time = time_of(node, compiler.scope.field, compiler.compile)
            get_clock = compiler.scope.field(plan.Field((CLOCK,))).evaluate
            term.reads[print_expression(node)] = lambda row: (
                None if (time := get_time(row)) is None else get_clock(row)[0] - time
            )
        else:
            term.reads[print_expression(node)] = compiler.compile(node).evaluate

    def _has_secret(self, root: plan.Node) -> bool:
        nodes = plan.nodes(root) if self._secrets else ()
        return any(isinstance(node, plan.Parameter) and node.name in self._secrets for node in nodes)


class Report:
    """Collects the conditions and the timers of one finding. Past a size, it adds no more detail."""

    def __init__(self, terms: Terms) -> None:
        self.conditions: list[Condition] = []
        self.timers: list[Timer] = []
        self._terms, self._room = terms, _REPORT_BYTES

    def add(
        self, stages: Collection[str], row: Any, step: int | None = None, event_id: str | None = None
    ) -> Generator[None, None, bool]:
        """Try the terms of these stages on a row, or list them as untried if it is None.

        Return whether they all pass. A lookup always does, since a row goes on without a partner.
        """
        passes = True
        for clause, terms in self._terms.by_clause:
            for term in terms if clause.stage in stages and clause.step == step else ():
                if row is None:
                    told = Condition(stage=clause.stage, text=term.text, value=None, values={}, tried=False)
                else:
                    told = yield from self._try(clause.stage, term, row)
                    told.event_id = event_id
                told.name, told.step = clause.name, None if step is None else step + 1
                self.conditions.append(told)
                passes = passes and (told.value is True or clause.stage == "lookup")
        return passes

    def failures(self, stage: str, step: int | None = None) -> str:
        """Say which terms of a stage do not pass, and what they read."""
        failed = [
            each
            for each in self.conditions
            if each.stage == stage and each.value is not True and step in (None, each.step)
        ]
        more = f", and {len(failed) - 3:,} more terms do not pass" if len(failed) > 3 else ""
        return " and ".join(map(_in_words, failed[:3])) + more

    def _try(self, stage: str, term: Term, row: Any) -> Generator[None, None, Condition]:
        value = term.evaluate(row)
        told = Condition(stage=stage, text=term.text, value=value if type(value) is bool else None, values={})
        told.withheld, self._room = term.withheld, self._room - len(term.text) - _TERM_BYTES
        yield
        if self._room <= 0:
            told.withheld = True
            return told
        for text, get in term.reads.items():
            told.values[text] = shown = shortened(to_json(get(row)))
            self._room -= len(text) + len(msgspec.json.encode(shown))
            yield
            if self._room <= 0:
                told.withheld = True
                return told
        if term.age and len(self.timers) < _MOST_TIMERS:
            self._add_age(term, *term.age, row)
        for part in term.terms:
            told.terms.append((yield from self._try(stage, part, row)))
        if term.loop:
            for index, inner in (yield from _telling_elements(term.loop, row)):
                told.terms.append((yield from self._try(stage, term.loop.condition, inner)))
                told.terms[-1].element = index
        return told

    def _add_age(self, term: Term, get_time: Evaluate, get_clock: Evaluate, row: Any) -> None:
        """The comparison notes in the clock when its answer will change. So ask it from before all time."""
        if (since := get_time(row)) is None:
            return
        clock = get_clock(row)
        now, clock[:] = clock[0], [EARLIEST, None]
        term.evaluate(row)
        due, clock[:] = clock[1], [now, None]
        if due is not None:
            times = format_time(since), format_time(due)
            self.timers.append(
                Timer(kind="age", since=times[0], due=times[1], elapsed=due <= now, text=term.text)
            )


def _telling_elements(loop: _Loop, row: Any) -> Generator[None, None, list[tuple[int, Any]]]:
    """Choose a few elements, with their rows: the one that decides the loop, if any, and the first."""
    elements, chosen = loop.get_list(row), list[tuple[int, Any]]()
    if type(elements) is not list:
        return chosen
    deciding = None
    for index, element in enumerate(elements):
        inner = loop.inside.element_row(row, element)
        yield
        if (loop.condition.evaluate(inner) is True) is loop.is_any:
            deciding = index
            break
    first = [index for index in range(min(len(elements), _ELEMENTS)) if index != deciding]
    indexes = first if deciding is None else [deciding, *first][:_ELEMENTS]
    return [(index, loop.inside.element_row(row, elements[index])) for index in indexes]


def _operands(node: plan.Node) -> list[plan.Expression]:
    return [each for each in node.children() if isinstance(each, plan.Expression)]


def _leaves(node: plan.Expression) -> Iterator[plan.Expression]:
    if isinstance(node, plan.Logic | plan.Not):
        for part in _operands(node):
            yield from _leaves(part)
    else:
        yield node


def _worth_showing(leaf: plan.Expression) -> Iterator[plan.Expression]:
    """The fields and parameters that a term reads, and then its computed operands."""
    computed, pending = list[plan.Expression](), [leaf]
    while pending:
        node = pending.pop()
        if isinstance(node, plan.Field | plan.Parameter):
            yield node
        elif is_age(node):  # the whole resource is not worth showing for its age
            computed.append(node)
            pending += (
                each for each in node.arguments if not (type(each) is plan.Field and len(each.path) == 1)
            )
        elif isinstance(node, plan.Call) and node.function == "lag":
            computed.append(node)
        elif isinstance(node, plan.Call) and node.function == "changed":
            (field,) = node.arguments
            assert isinstance(field, plan.Field)
            at = field.path.index("resource")
            yield from (field, plan.Field((*field.path[:at], "previous", *field.path[at + 1 :])))
        elif isinstance(node, plan.Quantified):
            computed.append(node)
            pending.append(node.elements)
        else:
            pending += reversed(_operands(node))
    yield from computed
    yield from (
        each for each in _operands(leaf) if isinstance(each, plan.Call | plan.Arithmetic | plan.Negate)
    )


def _place_of(field: plan.Field, compiler: ExpressionCompiler) -> plan.Path:
    """A field's path below its resource, whichever step, partner or alias it is read through."""
    path = compiler.scope.field(field).path or field.path
    return path[1:] if path[0] in ("resource", "previous") else path


def shortened(value: Any) -> Any:
    """A long value is shown as the beginning of its text."""
    text = value if type(value) is str else msgspec.json.encode(value).decode()
    return value if len(text) <= _LONGEST_VALUE else cut(text, _LONGEST_VALUE)


def _in_words(condition: Condition) -> str:
    read = list(_values_below(condition).items())[:3]
    values = ", ".join(f"{text} is {cut(msgspec.json.encode(value).decode())}" for text, value in read)
    outcome = "false" if condition.value is False else "unknown"
    return f"`{cut(condition.text, 200)}` is {outcome}" + (f" ({values})" if values else "")


def _values_below(condition: Condition) -> dict[str, Any]:
    if condition.values:
        return condition.values
    return {text: value for part in condition.terms for text, value in _values_below(part).items()}


def cut(text: str, length: int = 80) -> str:
    return text if len(text) <= length else text[:length] + "…"
