"""An ad-hoc subscription resumes from any mark, and a one-off query's pages join up."""

import random
import re
from collections import Counter
from functools import partial
from itertools import accumulate, count

import pytest

from tailwatch.pipeline.ad_hoc.cursors import PageMark
from tailwatch.pipeline.ad_hoc.feed import Feed, starting_at
from tailwatch.pipeline.ad_hoc.one_off import OneOff
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.language.programs.compiler import compile_query
from tailwatch.pipeline.language.syntax import plan
from tests.properties.examples import examples
from tests.properties.in_memory import MemoryState, as_read, define
from tests.properties.naive import shapes
from tests.properties.naive.log import Change, as_seen, sequence
from tests.properties.naive.rows import Row, Stages
from tests.properties.queries import SHAPES, Query, random_query
from tests.properties.reader import assert_same, contents, essence
from tests.properties.streams import START, after_everything, product_grants, random_grants, random_stream
from tests.properties.test_joining import assert_like_always_run

NEED_NO_HISTORY = ("filter", "view", "grouped-view", "ranked-view")


def hurried(seeds=count()):  # noqa: B008
    """A stopwatch by which steps end in all sorts of places, and in other places for each reader."""
    rng = random.Random(next(seeds))
    return partial(next, accumulate(iter(lambda: rng.choice([0, 0, 0, 0, 0, 0.01]), None)))


class Reader:
    """Keeps each mark that a cursor could have been made from, with how many deliveries came before it."""

    def __init__(self, log, program, grants, mark, had=0):
        self._feed = Feed(log, MemoryState(), b"f", program, product_grants(grants), mark, hurried())
        self.deliveries, self.marks, self._had = [], {mark: had}, had

    def step(self):
        for delivery, mark in self._feed.step():
            # The phase is measured against each connection's own watermark.
            self.deliveries.append(as_read(delivery) | {"phase": None})
            self._note(mark)
        self._note(self._feed.mark)

    def finish(self):
        while self._feed.has_work:
            self.step()
        assert self._feed.caught_up
        return self

    def _note(self, mark):
        had = self._had + len(self.deliveries)
        assert self.marks.setdefault(mark, had) == had


def append_in_batches(host, rng, stream):
    """After each batch, yields how many items are in, and the head of the log."""
    done = 0
    while done < len(stream):
        size = rng.choice([1, 1, 2, 5])
        host.append(stream[done : done + size])
        done = min(done + size, len(stream))
        yield done, host.replica.head.global_seq


def read_unbroken(host, rng, stream, program, grants):
    """It starts at the beginning or in mid-log, while the log is being written."""
    log, reader, starts = host.replica, None, {0: 0}
    joins_at = rng.randint(0, len(stream) - 8)
    for done, head in append_in_batches(host, rng, stream):
        starts[done] = head
        if reader is None and done >= joins_at:
            skipped = rng.choice([0, done, rng.choice(list(starts))])
            start = starting_at(log, program, starts[skipped], b"incarnation")
            reader = Reader(log, program, grants, start)
        for _ in range(rng.randint(0, 2) if reader else 0):
            reader.step()
    return reader.finish(), skipped, start


@pytest.mark.parametrize("shape", SHAPES)
def test_a_feed_resumes_from_any_mark_with_exactly_the_rest_or_has_expired(host, shape):
    outcomes = Counter()
    for rng in examples(f"feed {shape}", 40 if shape == "pattern" else 12):
        stream, query, grants = random_stream(rng), random_query(rng, shape), random_grants(rng)
        stream += [after_everything(stream)] * (rng.random() < 0.5)
        program, log = compile_query(query.text, query.parameters), host.replica
        host.begin()
        whole, skipped, start = read_unbroken(host, rng, stream, program, grants)
        assert [each["seq"] for each in whole.deliveries] == list(range(1, len(whole.deliveries) + 1))
        got, began = [essence(each) for each in whole.deliveries], shapes.Start(start.since, start.clock)
        assert_like_always_run(shape, query, grants, sequence(stream), got, skipped, began)

        marks = dict(whole.marks)
        for floor in (0, *sorted(rng.sample(range(1, log.head.global_seq + 1), 2))):
            log.trim(floor)
            for mark in rng.sample(list(marks), min(len(marks), 12)):
                context, trimmed = (query, grants, mark, log.floor), log.floor > mark.began
                resumed = unless_expired(Reader, log, program, grants, mark, marks[mark])
                if resumed is None:
                    assert trimmed, context
                    assert shape not in NEED_NO_HISTORY or mark.position < log.floor, context
                    outcomes["expired"] += 1
                    continue
                assert_same(resumed.finish().deliveries, whole.deliveries[marks[mark] :], context)
                marks |= resumed.marks  # a resumed feed may be cut in its turn
                outcomes["trimmed" if trimmed else "whole"] += bool(resumed.deliveries)
    assert outcomes["whole"] and outcomes["expired"], outcomes
    assert outcomes["trimmed"] or shape == "top-n", outcomes


def unless_expired(make, *arguments):
    try:
        return make(*arguments)
    except TailwatchError as error:
        if error.code != "cursor_expired":
            raise
        return None


def random_one_off(rng, shape):
    """Also what only a one-off query may do: summarize all events, and sort or limit alone."""
    if shape == "summary":
        query = random_query(rng, rng.choice(["grouped-view", "ranked-view"]))
        text = query.text.replace("from resources", "from events")
    else:
        text = (query := random_query(rng, shape)).text
    if shape in ("top-n", "summary") and rng.random() < 0.5:
        text = re.sub(r" \| limit \S+", "", text)
    elif shape == "filter" and rng.random() < 0.3:
        text += f" | limit {rng.randint(0, 9)}"
    return Query(text, query.parameters, query.literals)


def naive_rows(query, log, grants):
    parsed = query.plan()
    stages = Stages(parsed)
    if stages.get(plan.Window) or stages.get(plan.Match):
        return [each["row"] for _, each in shapes.deliveries(parsed, log, grants) if each["kind"] == "row"]
    if parsed.source == "resources":
        held = contents([each for _, each in shapes.deliveries(parsed, log, grants)])
        return held if stages.get(plan.Sort) else [row for _, row in held]
    seen = (as_seen(moment, grants).event for moment in log)
    events = [event for event in seen if event and stages.admits(event)]
    return stages.ranked(
        stages.summarize(events) if stages.get(plan.Summarize) else [Row(each, each) for each in events]
    )


def page_of(log, program, grants, mark, size):
    work = OneOff(log, MemoryState(), b"q", program, product_grants(grants), mark, hurried()).page(size)
    while True:
        try:
            next(work)
        except StopIteration as finished:
            return finished.value


@pytest.mark.parametrize("shape", [*SHAPES, "summary"])
def test_pages_of_any_size_join_up_to_the_naive_answer(host, shape):
    paged = 0
    for rng in examples(f"pages {shape}", 8):
        stream, log = random_stream(rng), host.replica
        host.begin()
        heads = dict(append_in_batches(host, rng, stream))
        for _ in range(4):
            query, grants = random_one_off(rng, shape), random_grants(rng)
            program = compile_query(query.text, query.parameters, one_off=True)
            taken = rng.choice([done for done in heads if done > 15])  # the log has gone on since
            rows, mark = [], PageMark(0, heads[taken])
            while mark:
                size = rng.choice([1, 1, 2, 3, 7, 100])
                page = page_of(log, program, grants, mark, size)
                assert len(page.rows) == size if page.following else len(page.rows) <= size
                assert page.rows or not rows, "a cursor led to an empty page"
                rows, mark = rows + [as_read(row) for row in page.rows], page.following
                paged += mark is not None
            expected = naive_rows(query, sequence(stream[:taken]), grants)
            if expected or not program.summary or program.summary.keys or shape == "window":
                assert_same(rows, expected, (query, grants, taken))
            else:
                assert len(rows) <= 1, "a summary of nothing is a row, which a view does not have"
    assert paged


@pytest.mark.parametrize("shape", [*SHAPES, "summary"])
def test_a_page_after_retention_is_the_same_or_has_expired(host, shape):
    compared = 0
    for rng in examples(f"trimmed pages {shape}", 8):
        stream, log, pages = random_stream(rng), host.replica, []
        host.begin()
        list(append_in_batches(host, rng, stream))
        for _ in range(4):
            query, grants = random_one_off(rng, shape), random_grants(rng)
            program = compile_query(query.text, query.parameters, one_off=True)
            mark = PageMark(0, rng.randint(log.head.global_seq // 2, log.head.global_seq))
            while mark and len(pages) < 20:
                page = page_of(log, program, grants, mark, 2)
                pages.append((query, (log, program, grants, mark, 2), page))
                mark = page.following
        log.trim(rng.randint(1, log.head.global_seq))
        for query, arguments, before in pages:
            if after := unless_expired(page_of, *arguments):
                assert_same(
                    map(as_read, after.rows), map(as_read, before.rows), (query, arguments, log.floor)
                )
                assert after.following == before.following
                compared += 1
    assert compared or shape in ("window", "pattern", "summary"), "only these need the whole history"


def test_a_pattern_within_no_time_resumes_between_the_events_of_one_instant(host):
    host.begin()
    host.append([Change(f"e{n}", "updated", START, START, {"id": "h", "type": "host"}) for n in range(3)])
    log = host.replica
    program = compile_query("from events | match a: true then b: true within 0s grace 0s | project b.eventId")
    whole = Reader(log, program, None, starting_at(log, program, 0, b"")).finish()
    assert len(whole.deliveries) == 2
    for mark, had in whole.marks.items():
        assert Reader(log, program, None, mark, had).finish().deliveries == whole.deliveries[had:]


def test_a_deliverys_mark_lasts_as_long_as_its_own_entry(host):
    host.begin()
    for n, workspace in enumerate(["dev", "dev", "prod", "prod"]):
        resource = {"id": f"h{n}", "type": "host", "workspace_id": workspace}
        host.append([Change(f"e{n}", "updated", START + n, START + n, resource)])
    log, program, grants = host.replica, compile_query("from events"), {"prod": None}
    whole = Reader(log, program, grants, starting_at(log, program, 0, b"")).finish()
    after_first = next(mark for mark, had in whole.marks.items() if had == 1)
    assert log.trim(log.head.global_seq - 2)
    assert Reader(log, program, grants, after_first, 1).finish().deliveries == whole.deliveries[1:]


def test_new_grants_revive_the_attempts_of_a_pattern_within_no_time(host):
    query = Query("from events | match a: true then b: true within 0s grace 0s | project b.eventId as id")
    host.begin()
    for n, grants in enumerate([{}, None]):
        host.configure([define(query, grants)])
        host.append([Change(f"e{n}", "updated", START, START, {"id": "h", "type": "host"})])
    host.catch_up()
    assert [each.get("row") for each in host.deliveries["s"]] == [None, {"id": "e1"}]


def test_a_one_off_window_keeps_to_a_limit_that_has_no_sort(host):
    host.begin()
    host.append([Change(name, "updated", START, START, {"id": name, "type": "host"}) for name in "cab"])
    text = "from events | window 1m | group by resource.id as id | summarize count() as n | limit 2"
    log = host.replica
    page = page_of(log, compile_query(text, one_off=True), None, PageMark(0, log.head.global_seq), 9)
    assert [row["id"] for row in page.rows] == ["a", "b"]
