"""Where each field has one type, the language is SQL: filters and aggregates agree with DuckDB."""

import json

import duckdb
import pytest

from tests.properties.examples import examples
from tests.properties.in_memory import MemoryHost, define, entries_of
from tests.properties.naive.log import Change
from tests.properties.queries import Query
from tests.properties.reader import assert_same, contents
from tests.properties.streams import START

# Quarters add up exactly, so DuckDB's sums do not depend on their order.
COLUMNS = {
    "i": ("bigint", [None, -2, 0, 1, 2, 3, 7]),
    "f": ("double", [None, -1.5, 0.25, 1.0, 2.0, 1000.75]),
    "s": ("varchar", [None, "", "a", "ab", "B", "é", "\uffff", "\U0001f600"]),
    "b": ("boolean", [None, True, False]),
}


@pytest.fixture(scope="module")
def database():
    with duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False}) as connection:
        yield connection


class Bilingual:
    """Writes each expression twice: as a query, and as SQL."""

    def __init__(self, rng):
        self.rng = rng

    def condition(self, depth):
        value = self.rng.choice([self.number, self.number, self.text])
        sign, negation = self.rng.choice(["=", "!=", "<", "<=", ">", ">="]), self.rng.choice(["", "not "])
        forms = [
            (f"({{}} {sign} {{}})", None, value, value),
            (f"({{}} {negation}in [{{}}, {{}}])", f"({{}} {negation}in ({{}}, {{}}))", value, value, value),
            (f"({{}} is {negation}null)", None, value),
            ("({} between {} and {})", "({0} >= {1} and {0} < {2})", value, value, value),
            ('({} matches "^a|b$")', "regexp_matches({}, '^a|b$')", self.text),
            ("contains({}, {})", None, self.text, self.text),
            ("resource.data.b", "b"),
            ("starts_with({}, {})", None, self.text, self.text),
        ]
        if depth:
            forms += [("(not {})", None, self.condition)] * 2
            passing = f"len(list_filter([{{}}, {{}}], lambda n: n {sign} {{}}))"
            forms += [
                (
                    f"{word}(n in [{{}}, {{}}] where n {sign} {{}})",
                    f"({passing} >= {least})",
                    *[self.leaf] * 3,
                )
                for word, least in (("any", 1), ("all", 2))
            ]
            forms += [
                (f"({{}} {word} {{}})", None, self.condition, self.condition) for word in ("and", "or")
            ] * 3
        return self._fill(forms, depth)

    def leaf(self, _):
        return self.number(0)

    def number(self, depth):
        forms = [("resource.data.i", "i"), ("resource.data.f", "f"), (str(self.rng.randint(0, 3)), None)]
        if depth:
            forms += [(f"({{}} {sign} {{}})", None, self.number, self.number) for sign in "+-*"]
            forms += [
                ("({} / 4)", None, self.number),
                ("(0 / {})", "(0 / nullif({}, 0))", self.number),
                ("(-{})", None, self.number),
                ("length({})", None, self.text),
                ("({} % {})", "({} % nullif({}, 0))", self.number, self.number),
                *((f"{name}({{}})", None, self.number) for name in ("round", "floor", "abs")),
                ("round({}, -1)", None, self.number),
                ("if({}, {}, {})", None, self.condition, self.number, self.number),
                ("coalesce({}, {})", None, self.number, self.number),
            ]
        return self._fill(forms, depth)

    def text(self, depth):
        constant = self.rng.choice(COLUMNS["s"][1][1:])
        forms = [("resource.data.s", "s")] * 2 + [(json.dumps(constant), f"'{constant}'")]
        if depth:
            forms += [("lower({})", None, self.text), ("coalesce({}, {})", None, self.text, self.text)]
            forms += [
                ("upper({})", None, self.text),
                ("concat({}, {}, resource.data.i)", "({} || {} || i)", self.text, self.text),
                ('extract({}, "^.(.)")', "nullif(regexp_extract({}, '^.(.)', 1), '')", self.text),
            ]
        return self._fill(forms, depth)

    def aggregate(self, in_window):
        any_value = self.rng.choice([self.number, self.text, self.condition])
        forms = [
            ("count(*)", None),
            ("count_if({})", "count(*) filter ({})", self.condition),
            ("count_distinct({})", "count(distinct {})", any_value),
            ("p50({})", "quantile_disc({}, 0.5)", self.number),
            ("p95({})", "quantile_disc({}, 0.95)", self.number),
            ("p99({})", "quantile_disc({}, 0.99)", self.number),
            ("percentile({}, 12.5)", "quantile_disc({}, 0.125)", self.number),
            ("collect({}, 3)", "list_sort(list_distinct(list({})))[:3]", any_value),
            *[("last({})", "arg_max({}, number)", any_value)] * in_window,
            *((f"{name}({{}})", None, any_value) for name in ("count", "min", "max")),
            *((f"{name}({{}})", f"{name}({{}}::double)", self.number) for name in ("sum", "avg")),
        ]
        return self._fill(forms, 2)

    def _fill(self, forms, depth):
        ours, theirs, *makers = self.rng.choice(forms)
        parts = [make(max(depth - 1, 0)) for make in makers]
        return ours.format(*(part[0] for part in parts)), (theirs or ours).format(
            *(part[1] for part in parts)
        )


def fill(database, rng):
    """The same events as entries, and as a table."""
    rows = [
        (
            number,
            f"h{rng.randrange(25)}",
            START + number * 700,
            {n: rng.choice(c[1]) for n, c in COLUMNS.items()},
        )
        for number in range(60)
    ]
    columns = ", ".join(f"{name} {sql_type}" for name, (sql_type, _) in COLUMNS.items())
    database.execute(f"create or replace table events (number int, id varchar, time bigint, {columns})")
    values = [value for *head, data in rows for value in (*head, *data.values())]
    database.execute("insert into events values " + ", ".join(["(?, ?, ?, ?, ?, ?, ?)"] * len(rows)), values)
    return entries_of(
        [
            Change(str(n), "updated", time, time, {"id": id, "type": "host", "data": data})
            for n, id, time, data in rows
        ]
    )


def deliveries(text, entries):
    host = MemoryHost([define(Query(text))])
    host.apply(entries)
    host.end()
    return host.deliveries["s"]


def select(database, sql):
    return [list(row) for row in database.execute(sql).fetchall()]


def summary(write, rng, in_window=False):
    """`where`, a group key and three aggregates, in each language."""
    where = write.condition(1) if rng.random() < 0.5 else ("true", "true")
    key = rng.choice([write.text, write.condition, write.number])(1)
    totals = [write.aggregate(in_window) for _ in range(3)]
    listed = [", ".join(f"{total[side]} as t{at}" for at, total in enumerate(totals)) for side in (0, 1)]
    return zip(where, key, listed, strict=True)


def test_filters(database):
    rows = 0
    for rng in examples("duckdb filters", 5):
        entries, write = fill(database, rng), Bilingual(rng)
        for _ in range(30):
            ours, theirs = zip(write.condition(3), write.condition(2), write.number(2), strict=True)
            text = "from events | where {} | project eventId, {} as truth, {} as number".format(*ours)
            sql = "select number::varchar, {1}, {2} from events where {0} order by events.number".format(
                *theirs
            )
            expected = select(database, sql)
            assert_same([list(each["row"].values()) for each in deliveries(text, entries)], expected, text)
            rows += len(expected)
    assert rows > 1000


def test_windows(database):
    for rng in examples("duckdb windows", 5):
        entries, write = fill(database, rng), Bilingual(rng)
        for _ in range(15):
            (where, key, totals), (sql_where, sql_key, sql_totals) = summary(write, rng, in_window=True)
            size = rng.choice([5, 12, 30])
            step = rng.randint(2, size)
            text = (
                f"from events | where {where} | window {size}s every {step}s"
                f" | group by {key} as k | summarize {totals} | project k, t0, t1, t2"
            )
            first = (START // 1000 - size) // step * step
            sql = f"""
                select {sql_key} as k, {sql_totals}
                from events join range({first}, {first + 100}, {step}) as windows(start)
                    on time >= start * 1000 and time < (start + {size}) * 1000
                where {sql_where} group by start, k order by start, k nulls last"""
            got = [list(each["row"].values()) for each in deliveries(text, entries)]
            assert_same(got, select(database, sql), text)


def test_grouped_views(database):
    for rng in examples("duckdb views", 5):
        entries, write = fill(database, rng), Bilingual(rng)
        for _ in range(15):
            (where, key, totals), (sql_where, sql_key, sql_totals) = summary(write, rng)
            text = f"from resources | where {where} | group by {key} as k | summarize {totals}"
            sql = f"""
                select {sql_key} as k, {sql_totals}
                from (from events qualify number = max(number) over (partition by id))
                where {sql_where} group by k order by k nulls last"""
            got = [list(row.values()) for _, row in contents(deliveries(text, entries))]
            assert_same(got, select(database, sql), text)
