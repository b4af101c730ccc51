"""parse(print(plan)) == plan, for all that parses, whether or not it would compile."""

from contextlib import suppress

import pytest

from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.language.syntax.parser import parse
from tailwatch.pipeline.language.syntax.printer import print_plan
from tests.properties.examples import examples
from tests.properties.queries import SHAPES, random_query

KEYWORDS = """from where project window every grace group by summarize sort asc desc limit for match partition
    and or not in is between matches as then next until within true false null events search count
    lookup keep any all""".split()
NAMES = [
    *KEYWORDS,
    "a",
    "x",
    "_",
    "e1",
    "not_x",
    "",
    " ",
    "a b",
    "a.b",
    "1",
    "`",
    "é",
    "#",
    "\n",
    "$p",
    "not x",
]
LITERALS = [
    *"0 -0 1 -1 1.0 -0.0 1e22 1E-7 5e-324 18446744073709551617 true false null 5m 007s 0ms $p $not".split(),
    *["2026-05-14T15:30:00Z", "2026-05-14t15:30:00.123456+02:00", '""', r'"\"\\\n\u0000\u2028#`"', '"😀"'],
]


class Scribbler:
    """Writes text by the grammar alone, with every name that could be mistaken for something else."""

    def __init__(self, rng):
        self.rng = rng

    def query(self):
        stages = [self.stage() for _ in range(self.rng.randint(0, 2))]
        return " | ".join([f"from {self.pick('events', 'resources')}", *stages])

    def stage(self):
        return self.choose(
            lambda: f"where {self.expression(3)}",
            lambda: f"{self.pick('project', 'group by')} {self.several(self.column)}",
            lambda: f"summarize {self.several(lambda: f'{self.call(1)} as {self.name()}')}",
            lambda: f"sort by {self.several(lambda: self.expression(1) + self.pick('', ' asc', ' desc'))}",
            lambda: f"window 5m{self.pick('', ' every $p')}{self.pick('', ' grace 0s')}",
            lambda: self.pick("limit 3", "limit $n", "for 1h", "keep 1h", 'window 1d in "UTC"'),
            lambda: f"{self.pick('until', f'lookup {self.name()} where')} {self.expression(2)}",
            *[self.match] * 4,
        )

    def match(self):
        text = (
            "match "
            + self.pick("", f"partition by {self.several(lambda: self.expression(1))} ")
            + self.pick("", "", f"not {self.expression(1)} until ")
            + self.step()
        )
        for _ in range(self.rng.randint(0, 2)):
            text += self.pick(" then ", " next ", f" then not {self.expression(1)} until ") + self.step()
        text += self.pick("", f" then not {self.expression(1)}")
        return text + self.pick("", " within 1m") + self.pick("", " grace $g")

    def step(self):
        return self.pick("", f"{self.name()}: ") + self.expression(self.pick(0, 1, 2))

    def column(self):
        return self.pick(self.path(), f"{self.expression(2)} as {self.pick(self.name(), *KEYWORDS[:30:3])}")

    def expression(self, depth):
        def inner():
            return self.pick("({})", "({})", "({})", "{}").format(self.expression(depth - 1))

        if depth <= 0:
            return self.pick(self.path(), self.name(), self.pick(*LITERALS))
        operator = self.pick(*"or and or and = != < <= > >= + - * / + - * / %".split())
        return self.choose(
            *[lambda: f"{inner()} {operator} {inner()}"] * 6,
            lambda: f"not {inner()}",
            lambda: f"- {inner()}",
            lambda: f"{inner()} {self.pick('in', 'not in')} {self.pick('$p', '[]', f'[{inner()}]')}",
            lambda: f"{inner()} is {self.pick('', 'not')} null",
            lambda: f"{inner()} between {inner()} and {inner()}",
            lambda: f"{inner()} matches {self.pick(*LITERALS)}",
            lambda: f"[{self.several(inner)}]",
            lambda: self.call(depth),
            lambda: f"{self.pick('any', 'all')}({self.name()} in {inner()} where {inner()})",
            inner,
        )

    def call(self, depth):
        arguments = self.pick("", self.several(lambda: self.expression(depth - 1)))
        return self.pick("count(*)", *[f"{self.name()}({arguments})"] * 4)

    def path(self):
        segments = (self.pick(f".{self.name()}", f".{self.pick(*KEYWORDS)}", "[0]") for _ in range(2))
        return self.name() + "".join(segments)

    def name(self):
        name = self.pick(*NAMES)
        return name if name in KEYWORDS[:16] and self.rng.random() < 0.5 else f"`{name.replace('`', '``')}`"

    def several(self, make):
        return ", ".join(make() for _ in range(self.pick(1, 1, 2)))

    def choose(self, *makers):
        return self.pick(*makers)()

    def pick(self, *choices):
        return self.rng.choice(choices)


def assert_prints_faithfully(plan):
    text = print_plan(plan)
    again = parse(text)
    assert again == plan, text
    assert print_plan(again) == text


@pytest.mark.parametrize("shape", SHAPES)
def test_legal_queries(shape):
    for rng in examples(f"print {shape}", 40):
        assert_prints_faithfully(parse(random_query(rng, shape).text))


def test_anything_that_parses():
    texts = [Scribbler(rng).query() for rng in examples("scribbles", 2500)]
    plans = []
    for text in texts:
        with suppress(TailwatchError):
            plans.append(parse(text))
    assert len(plans) > len(texts) * 0.7
    for plan in plans:
        assert_prints_faithfully(plan)
