"""Random legal queries of every shape, about the world of streams.py."""

import json
import re
from dataclasses import dataclass, field

from tailwatch.pipeline.language.syntax.parser import parse
from tests.properties import streams

EVENT_SHAPES = ["filter", "top-n", "window", "pattern"]
VIEW_SHAPES = ["view", "held-view", "grouped-view", "ranked-view"]
SHAPES = EVENT_SHAPES + VIEW_SHAPES

_COMPARISONS = ["=", "!=", "<", "<=", ">", ">="]
_OPEN_PATHS = ["data.x", "data.y", "data.f", "data.n", "data.x[0]", "data.x.x", "data.`a b`", "labels.team"]
_ZONES = [', "Asia/Tokyo"', ', "America/St_Johns"']
_KINDS = ["open", "number", "string", "time", "version", "condition"]


@dataclass(frozen=True)
class Query:
    text: str
    parameters: dict = field(default_factory=dict)
    literals: dict = field(default_factory=dict, repr=False)
    """What each parameter stands for, as query text."""

    def plan(self):
        """With the parameters written out, which is how the naive evaluator takes it."""
        return parse(re.sub(r"\$(p\d+)", lambda found: self.literals[found[1]], self.text))


def random_query(rng, shape):
    return _Writer(rng, on_events=shape in EVENT_SHAPES).query(shape)


class _Writer:
    def __init__(self, rng, on_events):
        self._rng = rng
        self._on_events = on_events
        self._steps = []
        self._element = None
        """The name of the element, inside any or all."""
        self._window_step = None
        self._totals = []
        self._summarized = None
        """The fields after summarize, each with whether it is surely a number."""
        self._parameters, self._literals = {}, {}

    def query(self, shape):
        stages = [f"from {'events' if self._on_events else 'resources'}"]
        stages += [f"where {self._filter()}" for _ in range(self._pick(0, 0, 1, 1, 1, 2))]
        if shape == "window":
            stages.append(self._window())
        elif shape == "pattern":
            stages.append(self._match())
            stages += [f"where {self._filter()}"] * self._chance(0.2)
        elif shape == "held-view":
            stages.append(f"for {self._duration(0, 1, 2, 5, 10)}")
        if shape in ("window", "grouped-view") or (shape == "ranked-view" and self._chance(0.5)):
            stages += self._summary(shape == "window")
        sorts = shape in ("top-n", "ranked-view") or (shape == "window" and self._chance(0.4))
        stages += self._ending(sorts, limits=sorts and (shape != "window" or self._chance(0.6)))
        return Query(" | ".join(stages), self._parameters, self._literals)

    def _window(self):
        size = self._pick(1, 2, 5, 7, 10, 20)
        hops = self._chance(0.6)
        self._window_step = self._rng.randint(1, size) if hops else size
        every = f" every {self._duration(self._window_step)}" if hops else ""
        return f"window {self._duration(size)}{every}{self._grace()}"

    def _grace(self):
        return f" grace {self._duration(0, 0, 1, 3)}" if self._chance(0.7) else ""

    def _match(self):
        keys = ["resource.workspace_id", "resource.type", "sessionId", "true", "resource.data.x"]
        text = "match"
        if self._chance(0.6):
            text += f" partition by {', '.join(self._rng.sample(keys, self._pick(1, 1, 1, 2)))}"
        for name in "abcd"[: self._pick(1, 2, 2, 2, 3, 3, 4)]:
            if name != "a":
                text += self._pick(" then", " then", " next", f" then not {self._filter()} until")
            elif self._chance(0.25):
                text += f" not {self._filter()} and {self._count()} > 1 until"
            is_named = name == "a" or self._chance(0.8)
            text += f" {name}:" * is_named + f" ({self._filter()})"
            self._steps += [name] * is_named
        if self._chance(0.4):
            text += f" then not {self._filter()}"
        return f"{text} within {self._duration(0, 1, 3, 5, 10, 20)}{self._grace()}"

    def _summary(self, in_window):
        paths = ["resource.workspace_id", "resource.type", "resource.data.status", "resource.data.x"]
        paths = self._rng.sample(paths, self._pick(0, 1, 1, 2))
        keys, fields = list(paths), dict.fromkeys(paths, False)
        if self._chance(0.25):
            keys.append(f"{self._value(1)} as k")
            fields["k"] = False
        totals = ["count() as n"]
        fields["n"] = True
        for name in ["t1", "t2", "t3"][: self._pick(0, 1, 2, 3)]:
            total, fields[name] = self._aggregate(in_window)
            totals.append(f"{total} as {name}")
        self._totals = [total.rpartition(" ")[2] for total in totals]
        self._summarized = fields | dict.fromkeys(["window.start", "window.end"] * in_window, False)
        stages = [f"group by {', '.join(keys)}"] * bool(keys) + [f"summarize {', '.join(totals)}"]
        if self._chance(0.3):
            stages.append(f"where {self._summarized_number()} {self._pick(*_COMPARISONS)} {self._small()}")
        return stages

    def _aggregate(self, in_window):
        functions = "count count_if count_distinct min max sum avg p50 p95 p99 percentile collect".split()
        function = self._pick(*functions, *["last"] * in_window)
        if function == "last":
            return f"last({self._value(1)})", False
        if function == "collect":
            return f"collect({self._value(1)}, {self._constant(1, 2, 3, 100)})", False
        if function == "percentile":
            return f"percentile({self._open(1)}, {self._constant(0.1, 25, 33.4, 75, 100)})", True
        if function == "count_if":
            return f"count_if({self._condition(1)})", True
        if function in ("count", "count_distinct", "min", "max"):
            return f"{function}({self._value(1)})", function.startswith("count")
        if self._chance(0.2):
            return f"{function}({self._span()})", False
        return f"{function}({self._pick(self._open, self._number)(1)})", True

    def _summarized_number(self):
        return self._perhaps_lagged(
            self._pick(*[name for name, is_number in self._summarized.items() if is_number])
        )

    def _perhaps_lagged(self, name):
        if self._window_step and name in self._totals and self._chance(0.3):
            return f"lag({name}, {self._duration(self._window_step, 2 * self._window_step)})"
        return name

    def _ending(self, sorts, limits):
        columns = {f"c{at}": self._column() for at in range(self._pick(0, 1, 1, 2, 3))}
        listed = [f"{column} as {name}" for name, column in columns.items()]
        if listed and self._chance(0.5):
            listed.append(self._pick(*self._summarized) if self._summarized else self._open(0))
        project = [f"project {', '.join(listed)}"] * bool(listed)
        if not sorts:
            return project
        projects_first = self._chance(0.5)
        keys = [
            self._pick(self._column(), *(columns if projects_first else ())) + self._pick("", " asc", " desc")
            for _ in range(self._pick(1, 1, 2))
        ]
        ranking = [f"sort by {', '.join(keys)}"]
        if limits:
            ranking.append(f"limit {self._constant(self._pick(0, 1, 1, 2, 2, 2, 3, 3, 10))}")
        return project + ranking if projects_first else ranking + project

    def _column(self):
        if self._summarized:
            return self._pick(
                *map(self._perhaps_lagged, self._summarized), f"{self._summarized_number()} / n"
            )
        if self._chance(0.15):
            whole = [self._resource(), f"{self._resource()}.data", f"[{self._open(0)}, {self._number(0)}]"]
            return self._pick(*whole, self._span())
        return self._value(self._pick(0, 1, 2))

    def _filter(self):
        """Most pass a fair share of events, and some have an equality that the index can use."""
        if self._chance(0.3):
            return self._condition(2)
        resource = self._resource()
        choices = [
            lambda: f"{resource}.data.n {self._pick(*_COMPARISONS)} {self._pick(self._small, self._count)()}",
            lambda: f"{resource}.data.status {self._pick('=', '!=')} {self._constant(*streams.STATUSES)}",
            lambda: f"{resource}.workspace_id in {self._constant(self._rng.sample(streams.WORKSPACES, 2))}",
            lambda: f"{resource}.id {self._pick('in', 'not in')} {self._constant(streams.IDS[:3], [])}",
            lambda: f"{self._constant('host')} = {resource}.type",
            lambda: f"{self._filter()} {self._pick('and', 'or', 'or')} {self._filter()}",
        ]
        if self._on_events:
            choices.append(lambda: f"{self._event()}event.operation = {self._constant('updated', 'deleted')}")
            choices.append(
                lambda: f"not changed({self._event()}resource.{self._pick('workspace_id', 'type')})"
            )
        return self._pick(*choices)()

    def _value(self, depth):
        if self._chance(0.1):
            kinds = self._rng.sample(_KINDS, 2)
            # Two groups could then have keys that are written alike, such as a version and its string.
            kinds = kinds if {"time", "version"}.isdisjoint(kinds) else [kinds[0]] * 2
            choices = ", ".join(getattr(self, f"_{kind}")(0) for kind in kinds)
            return self._pick(f"coalesce({choices})", f"if({self._condition(0)}, {choices})")
        return getattr(self, f"_{self._pick('open', *_KINDS)}")(depth)

    def _condition(self, depth):
        inner, sign = max(depth - 1, 0), self._pick(*_COMPARISONS)
        alike = self._pick(self._open, self._number, self._string, self._time, self._version)
        any_json = self._pick(self._open, self._number, self._string)
        choices = [
            lambda: f"{alike(inner)} {sign} {alike(inner)}",
            lambda: f"{self._open(inner)} {sign} {any_json(inner)}",
            lambda: f"{self._open(0)} {sign} {self._constant(True, *streams.NUMBERS, *streams.STRINGS)}",
            lambda: f"{self._open(0)} {self._pick('=', '!=')} {self._pick('[1]', '[null]', '[true]', '[]')}",
            lambda: f"{alike(inner)} between {alike(0)} and {alike(0)}",
            lambda: f"{self._open(0)} {self._pick('in', 'not in')} [{any_json(0)}, {any_json(0)}, true]",
            lambda: (
                f"{self._open(0)} {self._pick('in', 'not in')} {self._constant([1, 2.5], ['a', '1'], [])}"
            ),
            lambda: f"{alike(inner)} is {self._pick('', 'not ')}null",
            lambda: f"{self._open(0)} matches {self._constant('^a', 'A|b$', '^.$', '[0-9]+', '')}",
            lambda: f"contains({self._open(0)}, {any_json(0)})",
            lambda: f"{self._span()} {sign} {self._duration(0, 1, 2)}",
            lambda: self._open(0),
            lambda: f"starts_with({self._pick(self._open, self._string)(0)}, {self._string(0)})",
        ]
        if self._on_events:
            paths = [*_OPEN_PATHS, "data", "updated_at"]
            choices.append(lambda: f"changed({self._event()}resource.{self._pick(*paths)})")
        if depth:
            choices += [lambda: self._quantified(depth)] * 3
            choices += [lambda: f"not {self._condition(inner)}"] * 2
            choices += [
                lambda: f"{self._condition(inner)} {self._pick('and', 'or')} {self._condition(inner)}"
            ] * 5
        return f"({self._pick(*choices)()})"

    def _quantified(self, depth):
        path = f"{self._resource()}.data.list"
        elements = self._pick(
            path, path, f"coalesce({path}, [])", self._open(0), f"[{self._open(0)}, {path}]"
        )
        outer, self._element = self._element, self._pick("e", "f")
        condition = self._condition(depth - self._chance(0.7))
        text = f"{self._pick('any', 'all')}({self._element} in {elements} where {condition})"
        self._element = outer
        return text

    def _open(self, depth):
        if self._element and self._chance(0.6):
            return self._element + self._pick("", "", ".x", "[0]")
        if depth and self._chance(0.2):
            return f"coalesce({self._open(0)}, {self._open(depth - 1)})"
        if self._on_events and self._chance(0.08):
            return f"{self._event()}payload{self._pick('', '.x', '.n', '[0]')}"
        return f"{self._resource()}.{self._pick(*_OPEN_PATHS)}"

    def _number(self, depth):
        choices = [self._count, self._small, lambda: f"{self._resource()}.data.f"]
        if depth:
            operand = self._pick(self._open, self._number, self._number)
            choices += [
                lambda: f"{operand(depth - 1)} {self._pick(*'+-*/')} {self._number(depth - 1)}",
                lambda: f"({operand(depth - 1)} {self._pick(*'+-*/')} {self._number(depth - 1)})",
                lambda: f"({operand(depth - 1)} % {self._number(depth - 1)})",
                lambda: f"{self._pick('round', 'floor', 'abs')}({operand(depth - 1)})",
                lambda: f"round({operand(depth - 1)}, {self._constant(-1, 0, 1, 2)})",
                lambda: f"{self._pick('hour', 'weekday')}({self._time(0)}{self._pick('', *_ZONES)})",
                lambda: f"-{operand(depth - 1)}",
                lambda: f"{self._pick('length', 'number')}({self._open(0)})",
            ]
        return self._pick(*choices)()

    def _count(self):
        return f"{self._resource()}.data.n"

    def _small(self):
        return self._constant(0, 1, 2, 2, 3, 1.5)

    def _string(self, depth):
        fields = [f"{self._resource()}.{name}" for name in ("id", "type", "workspace_id", "data.status")]
        if self._on_events:
            names = ["eventId", "event.type", "sessionId", "toolCallId", "provenance.runtime"]
            fields += [self._event() + name for name in self._rng.sample(names, 2)]
        if depth and self._chance(0.4):
            text = self._pick(self._open, self._string)(depth - 1)
            choices = [
                lambda: f"{self._pick('lower', 'upper')}({text})",
                lambda: f"string({self._pick(text, self._value(0), self._span())})",
                lambda: f"concat({text}, {self._value(0)})",
                lambda: f"extract({text}, {self._constant('(.)', '^([a-z]*)', '(b)?[0-9]', '(?:h|E)(.+)')})",
            ]
            return self._pick(*choices)()
        return self._constant(*streams.STRINGS, "h1", "prod") if self._chance(0.2) else self._pick(*fields)

    def _time(self, depth):
        if depth and self._chance(0.4):
            return f"{self._time(0)} {self._pick(*'+-')} {self._duration(0, 1, 30)}"
        times = [f"{self._resource()}.updated_at", f"timestamp({self._resource()}.data.t)", streams.TIMES[1]]
        return self._pick(*times, *[f"{self._event()}event.time"] * 2 * self._on_events)

    def _span(self):
        return f"{self._time(0)} - {self._time(0)}"

    def _version(self, _):
        text = self._constant(*streams.VERSIONS) if self._chance(0.3) else f"{self._resource()}.data.v"
        return f"version({text})"

    def _event(self):
        return f"{self._pick(*self._steps)}." if self._steps and self._chance(0.35) else ""

    def _resource(self):
        return self._event() + ("previous" if self._on_events and self._chance(0.15) else "resource")

    def _constant(self, *values):
        value = self._pick(*values)
        return self._perhaps_a_parameter(json.dumps(value), value)

    def _duration(self, *seconds):
        text = f"{self._pick(*seconds)}s"
        return self._perhaps_a_parameter(text, self._pick(text, {"duration": text}))

    def _perhaps_a_parameter(self, literal, value):
        if not self._chance(0.15):
            return literal
        name = f"p{len(self._parameters)}"
        self._parameters[name], self._literals[name] = value, literal
        return f"${name}"

    def _pick(self, *choices):
        return self._rng.choice(choices)

    def _chance(self, probability):
        return self._rng.random() < probability
