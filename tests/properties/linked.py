"""A small fleet whose resources refer to each other, and the ways in which a query can be run over it."""

from tailwatch.pipeline.ad_hoc.cursors import PageMark
from tailwatch.pipeline.ad_hoc.feed import starting_at
from tailwatch.pipeline.language.programs.compiler import compile_query
from tests.properties.in_memory import as_read, define
from tests.properties.naive.log import Change
from tests.properties.on_disk import FORGETFUL, HURRIED, HURRIED_AND_RESTARTING, RESTARTING, STEADY
from tests.properties.reader import assert_same, essence
from tests.properties.streams import START, WORKSPACES
from tests.properties.test_feed import Reader, page_of

PACES = {
    "steady": STEADY,
    "restarting": RESTARTING,
    "forgetful": FORGETFUL,
    "hurried": HURRIED,
    "hurried and restarting": HURRIED_AND_RESTARTING,
}
NAMES = ["a", "a", "b", "c1", None]
"""Values to link by. One is also an id."""


def linked_stream(rng, length=45):
    """Changes of hosts and clusters, and times to tick at. Each item makes one entry, a few ms apart."""
    stream, clock = [], START
    for number in range(length):
        clock += rng.choice([0, 0, 1, 1, 2, 5])
        kind = rng.choices(["host", "k8s_cluster"], [3, 2])[0]
        reported = {"id": f"h{rng.randrange(7)}" if kind == "host" else f"c{rng.randrange(3)}", "type": kind}
        if (roll := rng.random()) < 0.1:
            stream.append(clock)
            continue
        if roll > 0.2:
            data = {
                "on": rng.choice(NAMES),
                "name": rng.choice(NAMES),
                "n": rng.choice([0, 1, 2, 3, 4, None]),
            }
            reported |= {"workspace_id": rng.choices(WORKSPACES, [5, 2, 1])[0], "data": data}
        operation = "updated" if roll > 0.2 else "deleted"
        stream.append(Change(f"e{number}", operation, clock - rng.choice([0, 0, 0, 3]), clock, reported))
    return stream


def append_while_running(host, rng, stream):
    done = 0
    while done < len(stream):
        size = rng.choice([1, 1, 2, 5, 12])
        host.append(stream[done : done + size])
        done += size
        if rng.random() < 0.5:
            host.step()
    host.catch_up()


def durably(host, rng, pace, stream, queries, grants):
    """The deliveries of subscriptions that are made at some time, and start at the log's beginning."""
    made = rng.randrange(len(stream) // 2)
    host.begin(pace)
    host.append(stream[:made])
    host.configure([define(query, grants, f"s{number}") for number, query in enumerate(queries)])
    append_while_running(host, rng, stream[made:])
    return [[essence(each) for each in host.deliveries[f"s{number}"]] for number in range(len(queries))]


def streamed(log, rng, query, grants, position):
    """The deliveries of an ad-hoc stream. Some of its cursors are checked to give exactly the rest."""
    program = compile_query(query.text)
    whole = Reader(log, program, grants, starting_at(log, program, position, b"")).finish()
    for mark in rng.sample(list(whole.marks), min(len(whole.marks), 5)):
        had = whole.marks[mark]
        rest = Reader(log, program, grants, mark, had).finish().deliveries
        assert_same(rest, whole.deliveries[had:], (query, grants, mark))
    return [essence(each) for each in whole.deliveries]


def paged(log, rng, query, grants, position):
    program, mark, rows = compile_query(query.text, one_off=True), PageMark(0, position), []
    while mark:
        page = page_of(log, program, grants, mark, rng.choice([2, 3, 100]))
        rows, mark = rows + [as_read(row) for row in page.rows], page.following
    return rows
