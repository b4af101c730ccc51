"""State stays within its bound, goes away, and does not grow with time."""

import gc
import weakref

import pytest

from tailwatch.pipeline.basics.ordering import prefix_end
from tailwatch.pipeline.basics.times import DAY
from tailwatch.pipeline.language.programs.bounds import state_bound
from tailwatch.pipeline.language.syntax.limits import Limits
from tailwatch.pipeline.log.entries import Tick
from tailwatch.pipeline.subscriptions.subscription import state_prefix
from tests.properties.examples import examples
from tests.properties.in_memory import MemoryHost, define, entries_of
from tests.properties.naive.log import Change
from tests.properties.on_disk import FORGETFUL, RESTARTING, STEADY
from tests.properties.queries import SHAPES, Query, random_query
from tests.properties.reader import assert_same, essence
from tests.properties.streams import IDS, START, after_everything, random_data, random_grants, random_stream

# Counted entries may each have two keys beside them that find them, and an operator a key of its own.
KEYS_PER_ENTRY, KEYS_PER_OPERATOR = 3, 1


def report(number, time, data, resource_id="h1"):
    reported = {"id": resource_id, "type": "host", "workspace_id": "prod", "data": data}
    return Change(f"e{number}", "updated", time, time, reported)


def sizes(host):
    return host.subscriptions["s"].space.entries, len(host.state.items)


@pytest.mark.parametrize("shape", SHAPES)
def test_state_stays_within_the_bound_and_is_all_counted(shape):
    for rng in examples(f"bound {shape}", 25):
        query = random_query(rng, shape)
        host = MemoryHost([define(query, random_grants(rng))])
        bound = state_bound(host.subscriptions["s"].program)
        for entry in entries_of(random_stream(rng)):
            host.apply([entry])
            entries, keys = sizes(host)
            assert entries <= bound.entries, query
            assert entries <= keys <= KEYS_PER_ENTRY * entries + KEYS_PER_OPERATOR, query


def test_a_window_that_is_never_idle_stays_within_its_bound():
    for rng in examples("panes", 100):
        size, grace = rng.randint(1, 12), rng.randint(0, 12)
        window = f"window {size}ms every {rng.randint(1, size)}ms grace {grace}ms"
        query = Query(f"from events | {window} | summarize count() as n")
        host, most = MemoryHost([define(query)]), 0
        for entry in entries_of([report(number, START + number, {}) for number in range(50)]):
            host.apply([entry])
            most = max(most, sizes(host)[0])
        bound = state_bound(host.subscriptions["s"].program)
        assert not bound.decided_by_data
        assert bound.entries - 1 <= most <= bound.entries, query


@pytest.mark.parametrize("shape", ["window", "pattern", "held-view"])
def test_state_returns_to_nothing_once_the_clock_has_passed(shape):
    held_any = 0
    for rng in examples(f"nothing {shape}", 40):
        query, stream = random_query(rng, shape), random_stream(rng)
        host = MemoryHost([define(query, random_grants(rng))])
        *entries, tick = entries_of([*stream, after_everything(stream)])
        host.apply(entries)
        held_any += sizes(host) != (0, 0)
        host.apply([tick])
        # A rule about too few events goes on waking, and keeps the time at which it began. So does lag.
        wakes = host.subscriptions["s"].operator.due is not None
        assert sizes(host) == (0, wakes or "lag(" in query.text), query
        assert host.subscriptions["s"].space.weight == 0, query
        assert not wakes or (shape == "window" and "group by" not in query.text), query
    assert held_any >= 5


@pytest.mark.parametrize("shape", ["grouped-view", "ranked-view"])
def test_a_view_is_as_new_once_every_resource_is_deleted(shape):
    for rng in examples(f"deleted {shape}", 30):
        query, stream = random_query(rng, shape), random_stream(rng)
        stream = [item for item in stream if isinstance(item, Change) and not item.session]
        end = after_everything(stream)
        host = MemoryHost([define(query, random_grants(rng))])
        when_new = sizes(host)
        host.apply(
            entries_of([*stream, *(Change(f"last-{id}", "deleted", end, end, {"id": id}) for id in IDS)])
        )
        assert sizes(host) == when_new, query


@pytest.mark.parametrize("shape", SHAPES)
def test_ten_times_the_duration_takes_the_same_state(shape):
    """The same twenty seconds of traffic come round again and again."""
    for rng in examples(f"steady {shape}", 4):
        query = random_query(rng, shape)
        # These words make keys that are new each round, or out of step with it.
        while any(word in query.text for word in ("time", "updated_at", "eventId", "every", "7s")):
            query = random_query(rng, shape)
        period = [(rng.randrange(20) * 1000, random_data(rng), rng.choice(IDS)) for _ in range(8)]
        period.sort(key=lambda item: item[0])
        stream = [
            report(f"{turn}-{at}", START + turn * 20_000 + time, data, resource_id)
            for turn in range(60)
            for at, (time, data, resource_id) in enumerate(period)
        ]
        host, entries = MemoryHost([define(query)]), entries_of(stream)
        host.apply(entries[: len(entries) // 10])
        early = sizes(host)
        host.apply(entries[len(entries) // 10 :])
        assert sizes(host) == early or (shape == "top-n" and sizes(host)[0] <= 10), query


@pytest.mark.parametrize("pace", [STEADY, RESTARTING, FORGETFUL], ids=["steady", "restarting", "forgetful"])
def test_past_its_limit_a_subscription_stops_alone_and_says_so_once(host, pace):
    stopped = running = 0
    for rng in examples(f"limit {pace}", 5):
        stream, limit = random_stream(rng), rng.randint(1, 5)
        definitions = [define(random_query(rng, shape), random_grants(rng), shape) for shape in SHAPES]
        host.begin(pace, Limits(state_entries=limit))
        host.configure(definitions)
        for part in (stream[:20], stream[20:]):
            host.append(part)
            host.catch_up()
            host.restart()
        for definition in host.replica.definitions.values():
            expected, passes_limit = up_to_the_limit(definition, stream, limit)
            got = host.deliveries[definition.name]
            if passes_limit:
                assert (got[-1]["kind"], got.pop()["code"]) == ("notice", "resource_limit"), definition
                prefix = state_prefix(definition) + b"."
                assert not list(host.store.state_table.scan(prefix, prefix_end(prefix)))
                expected = expected[: len(got)]
            assert_same(map(essence, got), map(essence, expected), definition)
            stopped, running = stopped + passes_limit, running + (not passes_limit)
    assert stopped >= 5 and running >= 5


def up_to_the_limit(definition, stream, limit):
    """What it delivers with room to spare, and whether it ever needs more than the limit."""
    roomy, tight = MemoryHost([definition]), MemoryHost([definition], Limits(state_entries=limit))
    for entry in entries_of(stream):
        roomy.apply([entry])
        tight.apply([entry])
        needed = roomy.subscriptions[definition.name].space.entries
        if tight.subscriptions[definition.name].stopped:
            return roomy.deliveries[definition.name], True
        assert needed <= limit
    return roomy.deliveries[definition.name], False


def test_removed_subscriptions_are_freed_before_their_timers_would_fire():
    query = Query("from events | window 30d | summarize count() as n")
    host = MemoryHost([define(query, name=f"s{number}") for number in range(500)])
    host.apply(entries_of([report(0, START, {})]))
    del host.subscriptions["s0"]
    removed = [weakref.ref(each) for each in host.subscriptions.values()]

    while host.subscriptions:
        host.engine.remove(host.subscriptions.popitem()[1])
    host.engine.touched.clear()
    gc.collect()

    assert sum(each() is not None for each in removed) < 5
    assert [each["subscription"] for each in host.apply([Tick(2, START + 60 * DAY)])] == ["s0"]
