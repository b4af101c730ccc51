"""The engine delivers what the naive evaluator works out, and at the same entry."""

from collections import Counter

import pytest

from tests.properties.examples import examples
from tests.properties.in_memory import MemoryHost, define, entries_by_item
from tests.properties.naive import shapes
from tests.properties.naive.log import sequence
from tests.properties.queries import SHAPES, random_query
from tests.properties.reader import assert_same, essence
from tests.properties.streams import CLASHING_IDS, random_grants, random_stream

QUERIES_PER_STREAM = 5
CHANGES = {"enter", "update", "leave"}
KINDS = {
    "filter": {"row"},
    "top-n": {"ranking"},
    "window": {"row", "late"},
    "pattern": {"row", "late"},
    "view": CHANGES,
    "held-view": CHANGES,
    "grouped-view": CHANGES,
    "ranked-view": {"ranking"},
}


def timed_deliveries(query, grants, entries):
    host = MemoryHost([define(query, grants)])
    batches = [list(host.deliveries["s"]), *map(host.apply, entries), host.end()]
    return [[at, essence(delivery)] for at, batch in enumerate(batches, -1) for delivery in batch]


@pytest.mark.parametrize("shape", SHAPES)
def test_the_engine_agrees_with_the_naive_evaluator(shape):
    queries, queries_by_kind = 0, Counter()
    for rng in examples(shape, 80 if shape == "pattern" else 30):
        stream = random_stream(rng, ids=CLASHING_IDS)
        entries, log = entries_by_item(stream), sequence(stream)
        for _ in range(QUERIES_PER_STREAM):
            query, grants = random_query(rng, shape), random_grants(rng)
            expected = [list(pair) for pair in shapes.deliveries(query.plan(), log, grants)]
            assert_same(timed_deliveries(query, grants, entries), expected, (query, grants))
            queries += 1
            queries_by_kind.update({delivery["kind"] for _, delivery in expected})
    assert queries_by_kind.keys() == KINDS[shape]
    assert min(queries_by_kind.values()) > queries / 10, "too few examples deliver anything"
