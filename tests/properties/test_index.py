"""Indexed and unindexed evaluation agree."""

import pytest

from tailwatch.pipeline.engine.engine import Engine
from tailwatch.pipeline.engine.index import Index, Unindexed
from tailwatch.pipeline.log.entries import Event
from tests.properties.examples import examples
from tests.properties.in_memory import MemoryHost, define, entries_of
from tests.properties.naive.log import Change
from tests.properties.queries import Query
from tests.properties.streams import START, random_grants, random_stream
from tests.properties.test_invariance import one_of_each_shape

SUBJECTS = ["resource.data.x", "resource.data.f", "previous.data.n", "coalesce(previous.data.x, 0)"]
CONSTANTS = ["0", "1.0", "2", "1e16", "9007199254740993", '"a"', '""', '"1"', "true", "false"]


@pytest.fixture(autouse=True)
def _index_at_once(monkeypatch):
    monkeypatch.setattr("tailwatch.pipeline.engine.index._TRIES_PER_BUILD", 0)


def random_test(rng):
    subject, (a, b) = rng.choice(SUBJECTS), rng.choices(CONSTANTS, k=2)
    symbol = rng.choice(["=", "!=", "<", "<=", ">", ">="])
    return rng.choice(
        [
            f"{subject} {symbol} {a}",
            f"{a} {symbol} {subject}",
            f"{subject} {rng.choice(['in', 'not in'])} [{a}, {b}]",
            f"{subject} between {a} and {b}",
            f'{subject} matches "{rng.choice(["a", "^$", "^[A-Z]+$", "(?i)é", "."])}"',
            f"contains({subject}, {rng.choice([a, chr(34) + '.' + chr(34)])})",
            f'version(resource.data.v) {symbol} version("{rng.choice(["1.2", "1.2.0-rc.2", "1.9"])}")',
            f"timestamp(resource.data.t) {symbol} 2026-05-14T15:00:05Z",
            f"event.time - timestamp(resource.data.t) {symbol} 1s",
            f"{rng.choice(['', 'not '])}changed(resource.data.status)",
            f"{rng.choice(['previous', subject])} is null",
            f'resource.workspace_id {symbol} "edge"',
        ]
    )


def random_filter(rng, number):
    alternatives = (
        " and ".join(random_test(rng) for _ in range(rng.randint(1, 2))) for _ in range(rng.randint(1, 3))
    )
    return define(Query(f"from events | where {' or '.join(alternatives)}"), random_grants(rng), f"f{number}")


def delivered(definitions, entries, index_type, monkeypatch):
    monkeypatch.setattr(Engine, "index_type", index_type)
    return MemoryHost(definitions).apply(entries)


def test_every_shape_delivers_the_same_in_the_same_order(monkeypatch):
    for rng in examples("index", 15):
        definitions = [*one_of_each_shape(rng, copies=4), *(random_filter(rng, n) for n in range(40))]
        entries = entries_of(random_stream(rng, 80))

        with_index, without = (
            delivered(definitions, entries, kind, monkeypatch) for kind in (Index, Unindexed)
        )

        assert with_index == without and len(without) > 100


def offered(queries, *states):
    """The subscriptions that the last of these states of one host is offered to."""
    reports = ({"id": "h", "type": "host", "workspace_id": "prod", "data": data} for data in states)
    *_, event = entries_of([Change(f"e{n}", "updated", START, START, each) for n, each in enumerate(reports)])
    assert type(event) is Event
    host = MemoryHost([define(Query(query), None, str(number)) for number, query in enumerate(queries)])
    index = Index(of_views=queries[0].startswith("from resources"))
    for subscription in host.subscriptions.values():
        index.add(subscription)
    return [int(each.channel.definition.name) for each in index.finder(1)(event)]


def test_an_event_is_offered_only_to_those_whose_conditions_it_meets():
    conditions = [f"resource.data.n > {least}" for least in range(100)]
    conditions += [
        'resource.data.s matches "^b"',
        'contains(resource.data.s, "b")',
        "changed(resource.data.s)",
    ]

    found = offered([f"from events | where {each}" for each in conditions], {"s": "ab"}, {"n": 2, "s": "ab"})

    assert found == [0, 1, 101]


def test_a_view_is_offered_only_changes_to_what_it_reads():
    views = ["| project resource.data.a", "| project resource.data.b", "", "| summarize count() as n"]

    assert offered([f"from resources {each}" for each in views], {"a": 1, "b": 1}, {"a": 1, "b": 2}) == [1, 2]
