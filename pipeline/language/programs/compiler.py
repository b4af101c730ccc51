"""Compile query text to a `Program`, or refuse it with a coded error.

1. The text is parsed to a plan.
2. The plan is refused if it would reveal a secret parameter, or if its constants would cost too much.
3. The order of its stages must be one of the shapes in `shapes.py`.
4. The stages are compiled in order. `lookup`, `summarize`, `match` and `project` change what later ones see.
5. The program gets its index term, its time range and its cost.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any
from weakref import WeakValueDictionary

from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.basics.ordering import descending_key, order_key
from tailwatch.pipeline.basics.times import SECOND, format_duration
from tailwatch.pipeline.language.expressions.ages import has_age, refuse_misplaced_ages
from tailwatch.pipeline.language.expressions.compiler import ExpressionCompiler, all_of
from tailwatch.pipeline.language.expressions.fields import PLAIN_COLUMNS, RESOURCE_FIELDS, view_row
from tailwatch.pipeline.language.expressions.joined_scopes import JoinedEventScope, TrackedScope
from tailwatch.pipeline.language.expressions.parameters import Parameters
from tailwatch.pipeline.language.expressions.quantifiers import Budget
from tailwatch.pipeline.language.expressions.regexes import Regexes
from tailwatch.pipeline.language.expressions.scope import Scope
from tailwatch.pipeline.language.expressions.scopes import (
    AliasScope,
    Captures,
    EventScope,
    PatternScope,
    ResourceScope,
    SummaryScope,
)
from tailwatch.pipeline.language.expressions.secrets import keeping_secret
from tailwatch.pipeline.language.expressions.typed import (
    DURATION,
    NUMBER,
    ORDERED,
    TIMESTAMP,
    Evaluate,
    Kinds,
    Typed,
    misfit,
    require,
)
from tailwatch.pipeline.language.expressions.uses import Uses
from tailwatch.pipeline.language.programs.aggregates import compile_aggregate, scalars
from tailwatch.pipeline.language.programs.costs import cost_of, refuse_costly_plan
from tailwatch.pipeline.language.programs.joins import join_of
from tailwatch.pipeline.language.programs.lookups import asking_for_ids, compile_lookup, split, stores_rows
from tailwatch.pipeline.language.programs.program import (
    Clause,
    Join,
    Key,
    Pattern,
    PatternStep,
    Program,
    Summary,
    Windowing,
)
from tailwatch.pipeline.language.programs.shapes import shape_of
from tailwatch.pipeline.language.programs.terms import alternatives_of, term_of, term_of_tracked
from tailwatch.pipeline.language.programs.time_range import asked_since
from tailwatch.pipeline.language.programs.windows import WindowScope, local_days
from tailwatch.pipeline.language.syntax import plan
from tailwatch.pipeline.language.syntax.limits import DEFAULT_LIMITS, Limits
from tailwatch.pipeline.language.syntax.parser import parse
from tailwatch.pipeline.language.syntax.plan import Column, Expression, Path
from tailwatch.pipeline.language.syntax.printer import print_path
from tailwatch.pipeline.log.entries import JsonObject

DEFAULT_GRACE = 10 * SECOND
_MAX_ALIAS_NODES = 65_536
_SHARED: WeakValueDictionary[object, Program] = WeakValueDictionary()


def compile_query(
    text: str,
    parameters: Mapping[str, Any] | None = None,
    *,
    sees_everything: bool = True,
    limits: Limits = DEFAULT_LIMITS,
    one_off: bool = False,
    secrets: Collection[str] = (),
    clauses: list[Clause] | None = None,
) -> Program:
    """`secrets` names the parameters whose values must never be shown. `one_off` allows more shapes.

    If `clauses` is given, each condition of the query is appended to it.
    """
    try:
        query = parse(text, limits)
        with keeping_secret(query, secrets):
            refuse_costly_plan(query, parameters or {}, limits)
            refuse_misplaced_ages(query)
            program = Program(query, shape_of(query, one_off), limits, view_row, text=text)
            compiler = _Compiler(program, Parameters(parameters or {}), Uses(secrets), sees_everything)
            compiler.compile()
            if clauses is not None:
                clauses += compiler.clauses
            return program
    except TailwatchError as error:
        error.query = text
        raise


def shared_program(
    text: str, parameters: Mapping[str, Any], sees_everything: bool, limits: Limits
) -> Program:
    """Compile a query once for all who ask it. This is safe because a program has no state or grants."""
    key = text, repr(parameters), sees_everything, limits
    program = _SHARED.get(key)
    if program is None:
        program = _SHARED[key] = compile_query(
            text, parameters, sees_everything=sees_everything, limits=limits
        )
    return program


class _Compiler:
    """Fills in a program, stage by stage."""

    def __init__(self, program: Program, parameters: Parameters, uses: Uses, sees_everything: bool) -> None:
        self._program, self._limits = program, program.limits
        self._parameters, self._uses, self._regexes = parameters, uses, Regexes()
        self._budget = Budget()
        self._events = EventScope(sees_everything, program.plan.source)
        self._joined: TrackedScope | JoinedEventScope | None = None
        if stores_rows(program.plan):
            self._joined = TrackedScope()
        elif plan.lookup_names(program.plan):
            self._events = self._joined = JoinedEventScope(sees_everything)
        on_events = program.plan.source != "resources"
        self._expressions = self._within(self._joined or (self._events if on_events else ResourceScope()))
        self._groups: Sequence[Column] = ()
        self._projected: Sequence[Column] = ()
        self._output: dict[str, Typed] | None = None
        self._step_names: Sequence[str] | None = None
        self.clauses: list[Clause] = []

    def compile(self) -> None:
        program, stages = self._program, self._program.plan.stages
        leading, joined = plan.leading_stages(program.plan), self._joined
        of_the_source = self._within(joined.own) if isinstance(joined, TrackedScope) else self._expressions
        first, having, on_windows = self._leading(leading, of_the_source), [], []
        partners = plan.lookup_names(program.plan)
        for stage in stages[len(leading) :]:
            if partners and not (program.summary or self._projected):  # after those, a name may be an alias
                stage = asking_for_ids(stage, partners)
            if isinstance(stage, plan.Where):
                self.clauses.append(Clause("having", stage.condition, self._expressions))
                having.append(self._expressions.condition(stage.condition))
                if program.windowing:
                    on_windows.append(alternatives_of(stage.condition, self._expressions))
            else:
                self._stage(stage)
        program.having = all_of(having).evaluate if having else None
        if self._step_names is not None:
            self._output = {name: self._expressions.compile(plan.Field((name,))) for name in self._step_names}
        if self._output is not None:
            program.project = _row_of(self._output)
        elif joined or program.plan.source != "resources":
            program.project = (joined or self._events).whole_row()
        program.term = term_of(program.plan, first, of_the_source)
        if isinstance(joined, TrackedScope):
            program.captures, program.has_ages = joined.own.captures, has_age(program.plan)
            program.term = term_of_tracked(program.term, joined.own.reads, program.lingers)
        program.since = asked_since([program.term.alternatives, *on_windows], program.windowing)
        plain = [*PLAIN_COLUMNS[program.plan.source], *partners]
        program.columns = plain if self._output is None else [*self._output]
        program.parameter_types = self._parameters.types()
        fields = RESOURCE_FIELDS if program.plan.source == "resources" else self._events.fields
        program.cost = cost_of(
            program.plan, self._parameters, fields, self._regexes, self._limits, self._budget
        )
        if program.lookups:
            arguments = self._parameters, RESOURCE_FIELDS, self._regexes, self._limits, Budget()
            program.check_partner = cost_of(program.plan, *arguments).check
        program.regex_bytes, program.uses = self._regexes.most_bytes, self._uses.all()

    def _leading(self, stages: Sequence[plan.Stage], of_the_source: ExpressionCompiler) -> list[Expression]:
        """Compile the first `where` and `lookup` stages. Return the conditions on the source's own row."""
        program, first, own, others = self._program, list[Expression](), list[Typed](), list[Typed]()
        for stage in stages:
            if isinstance(stage, plan.Where):
                terms, rest = (
                    split(stage.condition, program.plan.source) if self._joined else ([stage.condition], [])
                )
                names = [lookup.name for lookup in program.lookups]
                self.clauses.append(
                    Clause("where", asking_for_ids(stage.condition, names), self._expressions)
                )
                first += terms
                own += map(of_the_source.condition, terms)
                others += (self._expressions.condition(asking_for_ids(term, names)) for term in rest)
            elif isinstance(stage, plan.Lookup) and self._joined:
                program.lookups.append(compile_lookup(stage, program.lookups, self._joined, self._within))
                self.clauses.append(Clause("lookup", stage.condition, self._expressions, stage.name))
        program.where, program.joined_where = (
            all_of(each).evaluate if each else None for each in (own, others)
        )
        return first

    def _stage(self, stage: plan.Stage) -> None:
        match stage:
            case plan.Window():
                self._program.windowing = self._window(stage)
            case plan.Group(columns):
                self._groups = columns
            case plan.Summarize(columns):
                self._program.summary = self._summarize(columns)
            case plan.Match():
                self._program.pattern = self._match(stage)
            case plan.Project(columns):
                self._project(columns)
            case plan.Sort(keys):
                self._program.sort_key = self._sort(keys)
            case plan.Limit(count):
                self._program.limit = self._limit(count)
            case plan.Hold(duration):
                self._program.hold = self._duration(duration, "for")[0]
            case plan.Until(condition):
                self.clauses.append(Clause("until", condition, self._expressions))
                self._program.until = self._expressions.condition(condition).evaluate
            case plan.Keep(duration):
                self._program.keep = self._duration(duration, "keep")[0]

    def _window(self, stage: plan.Window) -> Windowing:
        size, size_operand = self._duration(stage.size, "a window")
        if stage.zone:
            return local_days(stage, size_operand, self._grace(stage.grace), self._expressions)
        step, step_operand = self._duration(stage.step or stage.size, "every", bounded=False)
        if size == 0:
            raise misfit("a window must be longer than zero", stage.size.place, size_operand)
        place = (stage.step or stage).place
        if step == 0:
            raise misfit("every must be longer than zero", place, step_operand)
        if step > size:
            raise misfit("every may not be longer than the window", place, size_operand, step_operand)
        if -(-size // step) > self._limits.overlap:
            least = format_duration(-(-size // self._limits.overlap))
            message = (
                f"an event may fall in at most {self._limits.overlap:,} windows; make every at least {least}"
            )
            raise TailwatchError("resource_limit", message, place)
        return Windowing(size, step, self._grace(stage.grace))

    def _summarize(self, columns: Sequence[Column]) -> Summary:
        fields: dict[str, tuple[Path, Kinds]] = {}
        if self._program.windowing:
            fields = {f"window.{bound}": (("window", bound), TIMESTAMP) for bound in ("start", "end")}
        summary, grouped_by = Summary([], []), {}
        for column in self._groups:
            key = self._expressions.compile(column.expression)
            summary.keys.append(key.evaluate if key.kinds <= ORDERED else scalars(key.evaluate))
            fields[_output_name(column, fields)] = (column.path, key.kinds & ORDERED)
            grouped_by[column.path] = key.path
        for column in columns:
            assert isinstance(column.expression, plan.Call)
            aggregate, kinds = compile_aggregate(column.expression, self._expressions, self._program)
            summary.aggregates.append(aggregate)
            if column.expression.function == "count_if":
                counted = column.expression.arguments[0]
                self.clauses.append(Clause("count_if", counted, self._expressions, column.alias))
            fields[_output_name(column, fields)] = (column.path, kinds)
        listed, windowing = list(fields.values()), self._program.windowing
        self._expressions = self._within(
            WindowScope(listed, grouped_by, windowing, self._limits)
            if windowing
            else SummaryScope(listed, grouped_by)
        )
        self._output = {
            name: self._expressions.compile(plan.Field(path)) for name, (path, _) in fields.items()
        }
        return summary

    def _match(self, stage: plan.Match) -> Pattern:
        if stage.within is None:
            message = "match needs a bound on how long it waits: end it with, say, within 10m"
            raise TailwatchError("unsupported_capability", message, stage.place)
        if len(stage.steps) > self._limits.steps:
            raise TailwatchError(
                "resource_limit", f"a pattern has at most {self._limits.steps} steps", stage.place
            )
        keys = plan.partition_of(stage, self._program.plan.source)
        partition = [self._expressions.compile(key).evaluate for key in keys]
        captures, names = Captures(len(stage.steps)), dict[str, int]()
        steps: list[PatternStep] = []
        silence, joins = None, list[list[Join]]()
        for step in stage.steps:
            expressions = self._within(PatternScope(self._events, captures, names))
            unless = expressions.condition(step.unless).evaluate if step.unless else None
            condition = expressions.condition(step.condition).evaluate if step.condition else None
            if step.unless:
                self.clauses.append(Clause("unless", step.unless, expressions, None, len(steps)))
            if step.condition:
                self.clauses.append(Clause("step", step.condition, expressions, step.name, len(steps)))
            joins.append(self._joins(step, names, expressions.scope))
            if condition is None:
                silence = unless
                break
            if step.name is not None:
                if step.name in names or self._events.has((step.name,)):
                    message = f"the name {step.name} is taken; give this step another"
                    raise TailwatchError("type_error", message, step.place)
                names[step.name] = len(steps)
            steps.append(
                PatternStep(condition, unless, step.relation == "next", captures.by_step[len(steps)])
            )
        self._expressions = self._within(PatternScope(self._events, captures, names, last=len(steps) - 1))
        self._step_names = list(names)
        within, grace = self._duration(stage.within, "within")[0], self._grace(stage.grace)
        return Pattern(partition, steps, silence, within, grace, joins)

    def _joins(self, step: plan.Step, earlier: Collection[str], scope: Scope) -> list[Join]:
        # No attempt waits for the first step, and any event ends the wait for a `next` step.
        if step.relation != "then":
            return [Join()] * (step.relation == "next")
        compiler = ExpressionCompiler(scope, self._parameters, self._regexes, budget=self._budget)
        return [join_of(each, earlier, compiler) for each in (step.condition, step.unless) if each]

    def _project(self, columns: Sequence[Column]) -> None:
        output: dict[str, Typed] = {}
        aliases = {}
        for column in columns:
            typed = output[_output_name(column, output)] = self._expressions.compile(column.expression)
            if column.alias is not None:
                aliases[column.alias] = typed
        self._output, self._step_names, self._projected = output, None, columns
        self._expressions = self._within(AliasScope(self._expressions.scope, aliases))

    def _sort(self, keys: Sequence[plan.SortKey]) -> Key:
        _check_alias_uses(keys, self._projected)
        getters = [self._expressions.compile(key.expression).evaluate for key in keys]
        parts = [
            (descending_key if key.descending else order_key, get)
            for key, get in zip(keys, getters, strict=True)
        ]
        if len(parts) == 1:
            ((encode, get),) = parts
            return lambda row: encode(get(row))
        return lambda row: b"".join([encode(get(row)) for encode, get in parts])

    def _limit(self, node: Expression) -> int:
        operand = require(self._expressions.compile(node), NUMBER, "limit takes a whole number", node.place)
        count = operand.value
        if count < 0 or count != int(count):
            raise misfit("limit takes a whole number, 0 or more", node.place, operand)
        if count > self._limits.rows:
            raise TailwatchError("resource_limit", f"limit may be at most {self._limits.rows:,}", node.place)
        return int(count)

    def _grace(self, node: Expression | None) -> int:
        return DEFAULT_GRACE if node is None else self._duration(node, "grace")[0]

    def _duration(self, node: Expression, what: str, bounded: bool = True) -> tuple[int, Typed]:
        operand = self._expressions.compile(node).fitted(DURATION)
        if operand.kinds != DURATION:
            message = f"{what} takes a duration such as 5m, not {operand.describe()}"
            raise TailwatchError(
                "invalid_parameter" if operand.parameter else "parse_error", message, node.place
            )
        if bounded and operand.value > self._limits.duration:
            message = f"{what} may be at most {format_duration(self._limits.duration)}"
            raise TailwatchError("resource_limit", message, node.place)
        return int(operand.value), operand

    def _within(self, scope: Scope) -> ExpressionCompiler:
        return ExpressionCompiler(scope, self._parameters, self._regexes, self._uses, self._budget)


def _check_alias_uses(keys: Sequence[plan.SortKey], columns: Sequence[Column]) -> None:
    """An alias is evaluated again at each use, so the limit on the text's size does not bound this work."""
    sizes: dict[object, int] = {column.alias: len(list(plan.nodes(column))) for column in columns}
    fields = (node for key in keys for node in plan.nodes(key) if isinstance(node, plan.Field))
    if sum(sizes.get(field.path[0], 0) for field in fields) > _MAX_ALIAS_NODES:
        message = "sort by repeats a long alias too often; name each alias once"
        raise TailwatchError("resource_limit", message, keys[0].place)


def _output_name(column: Column, taken: Mapping[str, object]) -> str:
    name = print_path(column.path) if column.alias is None else column.alias
    if name in taken:
        raise TailwatchError(
            "type_error", f"the key {name} is repeated; give one of them another name", column.place
        )
    return name


def _row_of(output: Mapping[str, Typed]) -> Callable[[Any], JsonObject]:
    columns: list[tuple[str, Evaluate]] = [(name, typed.as_json()) for name, typed in output.items()]
    return lambda row: {name: get(row) for name, get in columns}
