"""Random queries with lookups agree with DuckDB after every event, however they are run."""

from collections import defaultdict
from typing import NamedTuple

import duckdb
import pytest

from tests.properties.examples import examples
from tests.properties.in_memory import MemoryHost, define, entries_of
from tests.properties.linked import PACES, append_while_running, durably, linked_stream, paged, streamed
from tests.properties.naive.log import may_see, sequence
from tests.properties.naive.values import sorted_by
from tests.properties.queries import Query
from tests.properties.reader import assert_same, contents, essence
from tests.properties.streams import random_grants

SHAPES = ["view", "grouped-view", "ranked-view", "ranked-groups", "filter", "top-n"]
_FIELDS = {
    "id": "id",
    "type": "type",
    "ws": "workspace_id",
    "link": "data.on",
    "name": "data.name",
    "n": "data.n",
}


@pytest.fixture(scope="module")
def database():
    with duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False}) as connection:
        yield connection


class Case(NamedTuple):
    """A query, and the SQL that gives its whole result after each entry, with that entry's number first."""

    shape: str
    query: Query
    sql: str

    def answers(self, database):
        by_entry = defaultdict(list)
        for number, *row in database.execute(self.sql).fetchall():
            by_entry[number].append(row)
        for rows in by_entry.values() if "limit" in self.query.text else ():
            del rows[3:]
        return by_entry

    def result(self, deliveries):
        if self.shape == "filter":
            return [list(each["row"].values()) for each in deliveries if each["kind"] == "row"]
        rows = contents(deliveries)
        return [list(row.values()) for row in (rows if "limit" in self.query.text else (r for _, r in rows))]


def random_case(rng, shape):
    """Expressions are written once, with a `{NAME_FIELD}` for each field."""
    names, stages, joins, wheres = ["resource"], [], [], []

    def maybe_where(chance):
        if rng.random() < chance:
            name, other = rng.choice(names), rng.choice(names)
            terms = [f"{{{name}_n}} > 1", f"{{{name}}} is not null", f"{{{name}_n}} >= {{{other}_n}}"]
            terms += [f"{{{names[-1]}}} is null or {{resource_n}} < 3", "{resource_type} = 'host'"]
            wheres.append(" and ".join(f"({term})" for term in rng.sample(terms, rng.choice([1, 1, 1, 2]))))
            stages.append(f"where {wheres[-1]}")

    maybe_where(0.4)
    for number in range(rng.choice([1, 1, 2, 3, 4])):
        name, source = f"p{number}", rng.choice(names[-2:])
        own, theirs = f"{{{name}_{rng.choice(['name', 'name', 'link', 'id'])}}}", f"{{{source}_link}}"
        terms = [rng.choice([f"{own} = {theirs}", f"{theirs} = {own}", f"{{{name}_n}} + 1 = {{{source}_n}}"])]
        extras = [
            f"{{{name}_type}} = 'k8s_cluster'",
            f"{{{name}_n}} != 2",
            f"{{{name}_ws}} = {{resource_ws}}",
        ]
        condition = " and ".join(terms + rng.sample(extras, rng.choice([0, 1, 1, 2])))
        stages.append(f"lookup {name} where {condition}")
        joins.append((name, condition))
        names.append(name)
        maybe_where(0.3)
    last, other = names[-1], rng.choice(names[1:])
    columns = f"{{resource_id}} as r, {{{last}_id}} as p, {{{other}_n}} as m"
    totals = f"count(*) as c, sum({{{other}_n}}) as s, min({{{last}_id}}) as low"
    key = f"{{{rng.choice(names)}_{rng.choice(['name', 'n', 'ws'])}}} as k"
    grouping = [f"group by {key}", f"summarize {totals}"]
    ending, listed, grouped, order = {
        "view": ([f"project {columns}"], columns, "", "r"),
        "grouped-view": (grouping, f"{key}, {totals}", "group by all", "k"),
        "ranked-view": ([f"project {columns}", "sort by m desc", "limit 3"], columns, "", "m desc, r"),
        "ranked-groups": (
            [*grouping, "sort by c desc", "limit 3"],
            f"{key}, {totals}",
            "group by all",
            "c desc, k",
        ),
        "filter": ([f"project {columns}"], columns, "", "event"),
        "top-n": ([f"project {columns}", "sort by m desc", "limit 3"], columns, "", "m desc, event"),
    }[shape]
    on_events = shape in ("filter", "top-n")
    ours = {f"{name}_{field}": f"{name}.{path}" for name in names for field, path in _FIELDS.items()}
    text = " | ".join([f"from {'events' if on_events else 'resources'}", *stages, *ending])
    text = text.format(**ours, **{name: name for name in names}).replace("'", '"')

    table = "select *, number as event from events" if on_events else "select * from live"
    renamed = "columns('^(?:id|type|ws|link|name|n)$') as \"resource_\\0\""
    table = f"select {renamed}, columns('number|event') from ({table})"
    for name, condition in joins:
        partners = f'select columns(*) as "{name}_\\0" from live'
        table = f"""select * from ({table}) left join ({partners}) on {name}_number = number and {condition}
            qualify row_number() over (partition by number, resource_id order by {name}_id) = 1"""
    if on_events:  # after each entry, the result is made of all events so far
        later = "range(99) t(later) on event <= later"
        table = f"select later as number, * exclude (number) from ({table}) join {later}"
    sql = f"select number, {listed} from ({table}) where {' and '.join(wheres) or 'true'} {grouped}"
    sql += f" order by number, {order}"
    sql = sql.format(**{field: field for field in ours}, **{name: f"{name}_id" for name in names})
    return Case(shape, Query(text), sql)


def fill(database, stream, grants):
    """`live` has the visible resources after each entry, and `events` the visible events."""
    live, rows = {}, {"live": [], "events": []}

    def written(number, resource):
        data = resource["data"] or {}
        values = [number, *(resource[name] for name in ("id", "type", "workspace_id"))]
        values += map(data.get, ("on", "name", "n"))
        return f"({', '.join('null' if value is None else repr(value) for value in values)})"

    for number, moment in enumerate(sequence(stream)):
        if event := moment.event:
            live[moment.identity] = event["resource"] if event["event"]["operation"] != "deleted" else None
            rows["events"] += [written(number, event["resource"])] * may_see(grants, event["resource"])
        rows["live"] += (written(number, each) for each in live.values() if each and may_see(grants, each))
    for name, listed in rows.items():
        columns = "number int, id varchar, type varchar, ws varchar, link varchar, name varchar, n int"
        database.execute(f"create or replace table {name} ({columns})")
        if listed:
            database.execute(f"insert into {name} values {', '.join(listed)}")


def test_after_each_event_a_query_holds_what_duckdb_gives(database):
    several = 0
    for rng in examples("lookups", 8):
        stream, grants = linked_stream(rng), random_grants(rng)
        cases = {shape: random_case(rng, shape) for shape in SHAPES}
        fill(database, stream, grants)
        answers = {shape: case.answers(database) for shape, case in cases.items()}
        host = MemoryHost([define(case.query, grants, shape) for shape, case in cases.items()])
        entries = entries_of(stream)
        host.engine._views.finder(1000), host.engine._events.finder(1000)  # so that the index is built
        for number, entry in enumerate(entries):
            made = host.apply([entry])
            for shape, case in cases.items():
                context = case.query, grants, number
                assert_same(case.result(host.deliveries[shape]), answers[shape][number], context)
                keys = [[each.get("key")] for each in made if each["subscription"] == shape]
                keys = [key[0] if isinstance(key[0], list) else key for key in keys]
                assert keys == sorted_by(keys, lambda key: key) and len(keys) == len(set(map(str, keys))), (
                    context
                )
                several += len(keys) > 2
    assert several > 20


@pytest.mark.parametrize("pace", PACES)
def test_a_shard_gives_the_same_whatever_its_batches_pauses_and_restarts(host, pace):
    for rng in examples(f"lookups {pace}", 2):
        stream, grants = linked_stream(rng), random_grants(rng)
        queries = [random_case(rng, shape).query for shape in SHAPES]
        steady = MemoryHost([define(query, grants, str(number)) for number, query in enumerate(queries)])
        steady.apply(entries_of(stream))
        for number, got in enumerate(durably(host, rng, PACES[pace], stream, queries, grants)):
            assert_same(got, map(essence, steady.deliveries[str(number)]), (queries[number], grants))


@pytest.mark.parametrize("pace", PACES)
def test_after_new_grants_it_holds_what_duckdb_gives_under_those(host, database, pace):
    for rng in examples(f"lookups and grants {pace}", 1):
        stream, cases = linked_stream(rng), [random_case(rng, shape) for shape in SHAPES]
        host.begin(PACES[pace])
        for start in range(0, len(stream), 15):
            grants, end = random_grants(rng), start + 15
            known = len(host.deliveries.get("filter", ()))
            host.configure([define(case.query, grants, case.shape) for case in cases])
            append_while_running(host, rng, stream[start:end])
            fill(database, stream, grants)
            for case in cases:
                answers, is_filter = case.answers(database), case.shape == "filter"
                got = case.result(host.deliveries[case.shape][known if is_filter else 0 :])
                earlier = len(answers[start - 1]) if is_filter else 0
                assert_same(got, answers[end - 1][earlier:], (case.query, grants, end))


def test_streams_from_anywhere_and_pages_of_any_size_agree_with_duckdb(host, database):
    for rng in examples("ad hoc lookups", 4):
        stream, grants = linked_stream(rng), random_grants(rng)
        host.begin()
        host.append(stream)
        fill(database, stream, grants)
        for case in (random_case(rng, shape) for shape in SHAPES):
            answers, position = case.answers(database), rng.randrange(len(stream))
            context = case.query, grants, position
            rows = paged(host.replica, rng, case.query, grants, position)
            assert_same([list(row.values()) for row in rows], answers[position - 1], context)
            position *= case.shape != "top-n"  # which counts from its start
            got = case.result(streamed(host.replica, rng, case.query, grants, position))
            earlier = len(answers[position - 1]) if case.shape == "filter" else 0
            assert_same(got, answers[len(stream) - 1][earlier:], context)


@pytest.mark.parametrize("pace", ["steady", "hurried and restarting"])
def test_windows_and_patterns_see_partners_as_they_were_in_the_history_that_they_read(host, pace):
    """From a late start or new grants on, they give what they would have if they had always run so."""
    lookup = "from events | lookup c where c.data.name = resource.data.on | where c.data.n > 0"
    queries = {
        "window": Query(
            f"{lookup} | window 9ms every 3ms grace 4ms | group by c.id | summarize sum(c.data.n) as s"
        ),
        "pattern": Query(
            f"{lookup} | match partition by c.id a: true then b: c.data.n = a.c.data.n within 9ms grace 4ms"
        ),
    }
    compared = 0
    for rng in examples(f"history of lookups {pace}", 4):
        stream, grants, cut = linked_stream(rng), random_grants(rng), rng.randint(10, 30)
        always, entries = (
            MemoryHost([define(query, grants, name) for name, query in queries.items()]),
            entries_of(stream),
        )
        always.apply(entries[:cut])
        later = always.apply(entries[cut:])
        host.begin(PACES[pace])
        host.configure(
            [define(query, {}, name, "now") for name, query in queries.items()] * (rng.random() < 0.5)
        )
        host.append(stream[:cut])
        host.configure([define(query, grants, name, "now") for name, query in queries.items()])
        position = host.replica.head.global_seq
        append_while_running(host, rng, stream[cut:])
        for name, query in queries.items():
            expected = [essence(each) for each in later if each["subscription"] == name]
            got = [essence(each) for each in host.deliveries[name] if each["kind"] != "notice"]
            assert_same(got, expected, (query, grants))
            assert_same(streamed(host.replica, rng, query, grants, position), expected, (query, grants))
            rows = [each["row"] for each in always.deliveries[name] if each["kind"] == "row"]
            one_off = paged(host.replica, rng, query, grants, host.replica.head.global_seq)
            assert_same(one_off[: len(rows)], rows, (query, grants))
            compared += len(expected)
    assert compared > 10
