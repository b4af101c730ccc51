"""Any text is a query that runs, or a coded error."""

from random import Random

import msgspec

from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.language.programs.bounds import state_bound
from tailwatch.pipeline.language.syntax.limits import DEFAULT_LIMITS, Limits
from tailwatch.pipeline.language.syntax.parser import parse
from tailwatch.pipeline.language.syntax.printer import print_plan
from tailwatch.tables.state.state_codec import decode_state, encode_state
from tests.properties.in_memory import MemoryHost, define, entries_of
from tests.properties.queries import SHAPES, Query, random_query
from tests.properties.streams import after_everything, random_stream

PARAMETERS = {
    "s": "a",
    "n": 2,
    "f": 1.5,
    "b": True,
    "d": "5s",
    "t": "2026-05-14T15:00:03Z",
    "span": {"duration": "1s"},
    "texts": ["a", "h1"],
    "numbers": [1, 2.5],
    "none": [],
    "huge": 10**308,
    "bad": [1, "a"],
}
WORDS = [
    *"""from events resources | where project window every grace summarize sort by group limit for match
    partition as then next until within and or not in is between matches null true false asc desc resource
    previous payload event.time globalSeq window.start .data .labels .id .updated_at [0] changed( version(
    timestamp( length( contains( lower( number( coalesce( count(*) count_if( count_distinct( min( max( sum(
    avg( p50( p95( 1e308 0 0ms 31d 9999-12-31T23:59:59.999Z 0001-01-01T00:00:00Z""".split(),
    *(f"${name}" for name in PARAMETERS),
]

_STREAM = random_stream(Random(0), 10)
ENTRIES = entries_of([*_STREAM, after_everything(_STREAM)])


def seeds():
    rng = Random(0)
    return [print_plan(random_query(rng, shape).plan()).encode() for shape in SHAPES for _ in range(25)]


def check(data):
    outcome(data.decode(errors="surrogateescape"))


def outcome(text, parameters=PARAMETERS):
    """The error's code, or "runs"."""
    try:
        plan = parse(text)
        _check_printing(plan)
        host = MemoryHost([define(Query(text, parameters))])
    except TailwatchError as error:
        msgspec.json.encode(error.to_json())
        return error.code
    subscription = host.subscriptions["s"]
    bound = state_bound(subscription.program)
    for entry in ENTRIES:
        host.apply([entry])
        assert subscription.space.entries <= bound.entries
        for key, value in list(host.state.items.items()):
            host.state.put(key, decode_state(encode_state(value)))
    host.end()
    return "runs"


def _check_printing(plan):
    """The printer's own spaces and brackets may take the text past a limit that the query kept."""
    text = print_plan(plan)
    try:
        assert parse(text, Limits(query_bytes=len(text.encode()), nesting=DEFAULT_LIMITS.nesting + 1)) == plan
    except TailwatchError as error:
        raise AssertionError(text) from error
