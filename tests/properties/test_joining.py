"""Subscriptions that begin, or get new grants, while the log is under way."""

import pytest
from msgspec.structs import replace

from tailwatch.pipeline.language.syntax.limits import DEFAULT_LIMITS, Limits
from tests.properties.examples import examples
from tests.properties.in_memory import define
from tests.properties.naive import shapes
from tests.properties.naive.log import Moment, sequence
from tests.properties.on_disk import FORGETFUL, HURRIED, HURRIED_AND_RESTARTING, RESTARTING, STEADY
from tests.properties.queries import EVENT_SHAPES, SHAPES, VIEW_SHAPES, Query, random_query
from tests.properties.reader import assert_same, contents, essence
from tests.properties.streams import after_everything, product_grants, random_grants, random_stream

any_pace = pytest.mark.parametrize(
    ("pace", "count"),
    [(STEADY, 10), (RESTARTING, 3), (FORGETFUL, 5), (HURRIED, 4), (HURRIED_AND_RESTARTING, 2)],
    ids=["steady", "restarting", "forgetful", "hurried", "hurried and restarting"],
)


def closed_stream(rng):
    stream = random_stream(rng)
    return [*stream, after_everything(stream)]


def naive(query, log, grants, first=-1, **start):
    timed = shapes.deliveries(query.plan(), log, grants, shapes.Start(**start))
    return [delivery for at, delivery in timed if first <= at < len(log)]


@any_pace
def test_a_late_start_at_earliest_misses_nothing(host, pace, count):
    for rng in examples(f"earliest {pace}", count):
        stream, queries = closed_stream(rng), {shape: random_query(rng, shape) for shape in SHAPES}
        grants, cut = random_grants(rng), rng.randint(5, 35)
        host.begin(pace)
        host.append(stream[:cut])
        host.configure([define(query, grants, name) for name, query in queries.items()])
        for item in stream[cut:]:  # the log goes on while they catch up
            host.append([item])
            if rng.random() < 0.5:
                host.step()
        host.catch_up()
        for name, query in queries.items():
            expected = naive(query, sequence(stream), grants)
            assert_same(map(essence, host.deliveries[name]), expected, (query, grants))


@any_pace
@pytest.mark.parametrize("way", ["a time", "now", "an edit"])
def test_from_its_start_on_it_gives_what_one_that_had_always_run_would(host, pace, count, way):
    for rng in examples(f"mid-log {pace} {way}", count):
        stream, queries = closed_stream(rng), {shape: random_query(rng, shape) for shape in SHAPES}
        grants, log, made = random_grants(rng), sequence(stream), rng.randint(5, 30)
        if way == "a time":
            start = since = log[rng.randint(5, 30)].stamp - rng.choice([0, 0, 1, 400])
            began, clock = next(at for at, moment in enumerate(log) if moment.stamp >= start), start - 1
        else:
            start, began, clock = "now", made, log[made - 1].stamp
            since = clock if way == "now" else 0
        host.begin(pace)
        if way == "an edit":
            host.configure(
                [define(Query("from events | where false"), grants, name, start) for name in queries]
            )
        host.append(stream[:made])
        host.configure([define(query, grants, name, start) for name, query in queries.items()])
        host.append(stream[made:])
        host.catch_up()
        for name, query in queries.items():
            got = [essence(each) for each in host.deliveries[name]]
            assert_like_always_run(name, query, grants, log, got, began, shapes.Start(since, clock))


def assert_like_always_run(shape, query, grants, log, got, began, start):
    """It began just before the entry at `began`."""
    if shape == "top-n":
        expected = naive(query, log[began:], grants)
    elif shape in EVENT_SHAPES:
        expected = naive(query, log, grants, began, **start._asdict())
    else:
        moved_on = [*log[:began], Moment(max(start.clock, 0)), *log[began:]]
        expected = naive(query, moved_on, grants, began + 1)
        snapshot, got = got[: len(got) - len(expected)], got[len(got) - len(expected) :]
        assert_same(
            contents(snapshot), contents(naive(query, moved_on[: began + 1], grants)), (query, grants)
        )
        assert all(each["kind"] in ("enter", "ranking") for each in snapshot)
    assert_same(got, expected, (query, grants))


@any_pace
def test_after_new_grants_a_subscription_goes_on_as_if_it_always_had_them(host, pace, count):
    for rng in examples(f"grants {pace}", count):
        stream, queries = closed_stream(rng), {shape: random_query(rng, shape) for shape in SHAPES}
        log, cuts = sequence(stream), sorted(rng.sample(range(1, len(stream) - 1), 2))
        host.begin(pace)
        for start, end in zip([0, *cuts], [*cuts, len(stream)], strict=True):
            grants = random_grants(rng)
            known = {name: len(deliveries) for name, deliveries in host.deliveries.items()}
            host.configure([define(query, grants, name) for name, query in queries.items()])
            host.append(stream[start:end])
            host.catch_up()
            for name, query in queries.items():
                deliveries = host.deliveries[name]
                if name in ("filter", "window", "pattern"):
                    got = [
                        essence(each) for each in deliveries[known.get(name) :] if each["kind"] != "notice"
                    ]
                    assert_same(got, naive(query, log[:end], grants, start), (query, grants))
                elif name != "held-view" or end == len(stream):  # what comes into sight waits from then
                    assert_same(
                        contents(deliveries), contents(naive(query, log[:end], grants)), (query, grants)
                    )


def test_new_grants_revive_attempts_and_windows_to_the_end_of_their_grace(host):
    queries = {
        "pattern": Query("from events | match a: true then not false within 3s grace 7s | project eventId"),
        "window": Query("from events | window 3s every 1s grace 7s | summarize count() as n"),
    }
    for rng in examples("revival", 10):
        stream, cut = closed_stream(rng), rng.randint(15, 35)
        host.begin()
        for grants, part in (({}, stream[:cut]), (None, stream[cut:])):
            host.configure([define(query, grants, name) for name, query in queries.items()])
            host.append(part)
        host.catch_up()
        for name, query in queries.items():
            notice, *got = host.deliveries[name]
            assert notice["code"] == "grants_changed"
            assert_same(map(essence, got), naive(query, sequence(stream), None, cut), query)


@pytest.mark.parametrize(
    "pace", [STEADY, RESTARTING, FORGETFUL, HURRIED], ids=["steady", "restarting", "forgetful", "hurried"]
)
def test_it_does_not_matter_how_far_a_shard_lags(host, pace):
    """Subscriptions come, change, stop and go at any time, also while they load or catch up."""
    for rng in examples(f"lag {pace}", 4):
        stream = closed_stream(rng)
        configurations = random_configurations(rng, stream)
        limits, runs = rng.choice([DEFAULT_LIMITS, Limits(state_entries=4)]), []
        for own_pace, keeps_up in ((STEADY, True), (pace, False)):
            host.begin(own_pace, limits)
            for at, item in enumerate(stream):
                if at in configurations:
                    host.configure(configurations[at])
                    if keeps_up:
                        host.catch_up()
                host.append([item])
                if keeps_up:
                    host.catch_up()
                elif rng.random() < 0.3:
                    host.step()
            host.catch_up()
            runs.append(host.deliveries)
        for definition in configurations[max(configurations)]:
            assert_same(runs[1][definition.name], runs[0][definition.name], definition)


@any_pace
def test_when_retention_overtakes_a_shard_it_says_so_and_starts_again(host, pace, count):
    for rng in examples(f"gap {pace}", count):
        stream, queries = closed_stream(rng), {shape: random_query(rng, shape) for shape in SHAPES}
        grants, log = random_grants(rng), sequence(stream)
        read, kept = rng.randint(1, 15), rng.randint(20, 35)
        while log[kept].event is None and not isinstance(stream[kept], int):  # this record makes no entry
            kept += 1
        host.begin(pace)
        host.configure([define(query, grants, name) for name, query in queries.items()])
        host.append(stream[:read])
        host.catch_up()
        host.append(stream[read:kept])
        floor = host.replica.head.global_seq
        host.append(stream[kept:])
        assert host.replica.trim(floor)
        host.catch_up()
        for name, query in queries.items():
            (gap,) = [each["seq"] for each in host.deliveries[name] if each.get("code") == "gap"]
            got = host.deliveries[name][gap:]
            if name in VIEW_SHAPES:
                assert_same(contents(got), contents(naive(query, log, grants)), (query, grants))
            else:
                expected = naive(query, log[kept:], grants, reach=log[kept].stamp)
                assert_same(map(essence, got), expected, (query, grants))


def random_configurations(rng, stream):
    """The subscriptions that are wanted from each of a few items of the stream on."""
    log, wanted, configurations = sequence(stream), [], {}
    for at in sorted(rng.sample(range(len(stream)), 5)):
        wanted = [each for each in wanted if rng.random() < 0.9]
        wanted = [
            rng.choice([each, replace(each, grants=product_grants(random_grants(rng)))]) for each in wanted
        ]
        for shape in rng.sample(SHAPES, 3):
            start = rng.choice(["earliest", "now", rng.choice(log).stamp])
            wanted.append(define(random_query(rng, shape), random_grants(rng), f"{shape}-{at}", start))
        configurations[at] = wanted
    return configurations
