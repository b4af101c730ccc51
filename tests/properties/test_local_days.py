"""Windows of local days, on streams that are stretched over the days on which clocks change."""

import zoneinfo
from dataclasses import replace
from functools import partial
from importlib.resources import files
from itertools import pairwise

import pytest

from tailwatch.pipeline.basics.times import DAY, EARLIEST, HOUR, LATEST, parse_time
from tailwatch.pipeline.basics.zones import zone_named
from tailwatch.pipeline.language.programs.program import Windowing
from tailwatch.pipeline.operators.grids import grid_of
from tests.properties import streams, test_feed, test_joining
from tests.properties.on_disk import HURRIED_AND_RESTARTING, STEADY
from tests.properties.queries import Query

# In 2025 Berlin set its clocks back on 26 October. Havana did so on 2 November, and had midnight twice.
FIRST_DAY = parse_time("2025-10-23T00:00:00Z")
STRETCH = 3 * 3600


def stretched_stream(rng):
    """Each second lasts three hours. Repeats are left out, since ids are not kept for days."""
    stream = streams.random_stream(rng)

    def moved(time):
        return FIRST_DAY + (time - streams.START) * STRETCH

    return [
        moved(item)
        if isinstance(item, int)
        else replace(item, time=moved(item.time), arrival=moved(item.arrival))
        for at, item in enumerate(stream)
        if item not in stream[:at]
    ]


def after_everything(stream):
    return streams.after_everything(stream) + 30 * DAY


def local_query(rng, _shape):
    days, zone = rng.choice([1, 1, 1, 7]), rng.choice(["Europe/Berlin", "America/Havana", "Asia/Kathmandu"])
    window = f'window {days}d in "{zone}" grace {rng.choice(["0s", "5h", "2d"])}'
    group = rng.choice(["", "", "| group by resource.workspace_id "])
    lag = rng.choice(["n", f"lag(n, {days}d)", f"lag(n, {2 * days}d)"])
    having = rng.choice(["", "| where n < 3 ", f"| where n <= {lag} "])
    return Query(
        f"from events | {window} {group}| summarize count() as n, last(eventId) as id {having}"
        f"| project window.start, window.end, n, id, {lag} as before"
    )


@pytest.fixture
def _in_local_days(monkeypatch):
    monkeypatch.setattr(test_joining, "SHAPES", ["window"])
    for module in (test_joining, test_feed):
        monkeypatch.setattr(module, "random_stream", stretched_stream)
        monkeypatch.setattr(module, "after_everything", after_everything)
        monkeypatch.setattr(module, "random_query", local_query)


@pytest.mark.usefixtures("_in_local_days")
@pytest.mark.parametrize("pace", [STEADY, HURRIED_AND_RESTARTING], ids=["steady", "hurried and restarting"])
@pytest.mark.parametrize(
    "scenario",
    [
        partial(
            test_joining.test_from_its_start_on_it_gives_what_one_that_had_always_run_would, way="a time"
        ),
        test_joining.test_after_new_grants_a_subscription_goes_on_as_if_it_always_had_them,
        test_joining.test_when_retention_overtakes_a_shard_it_says_so_and_starts_again,
    ],
    ids=["mid-log", "new grants", "retention"],
)
def test_a_durable_subscription_agrees_with_the_naive_evaluator(host, scenario, pace):
    scenario(host, pace, 10 if pace is STEADY else 2)


@pytest.mark.usefixtures("_in_local_days")
def test_feeds_and_pages_agree_with_the_naive_evaluator(host):
    test_feed.test_a_feed_resumes_from_any_mark_with_exactly_the_rest_or_has_expired(host, "window")
    test_feed.test_pages_of_any_size_join_up_to_the_naive_answer(host, "window")


def days_from(time, zone):
    grid = grid_of(Windowing(DAY, DAY, 0, zone_named(zone)))
    starts = [grid.first_ending_after(time)]
    for _ in range(3):
        starts.append(grid.end_of(starts[-1]))
    assert starts[0] <= time < starts[1]
    return [(end - start) / HOUR for start, end in pairwise(starts)]


@pytest.mark.parametrize(
    ("zone", "time", "hours"),
    [
        ("America/Santiago", "2025-09-06T12:00:00Z", [24, 23, 24]),  # 7 September had no midnight
        ("America/Havana", "2025-11-01T12:00:00Z", [24, 25, 24]),
        ("Australia/Lord_Howe", "2025-04-05T00:00:00Z", [24, 24.5, 24]),
        ("Pacific/Apia", "2011-12-29T12:00:00Z", [24, 24, 24]),  # it had no 30 December
        ("America/St_Johns", "2010-11-07T02:45:00Z", [25, 24, 24]),  # at 00:01, back to the day before
    ],
)
def test_odd_days_follow_each_other_without_a_gap(zone, time, hours):
    assert days_from(parse_time(time), zone) == hours


def test_the_systems_zones_are_not_read(tmp_path):
    (tmp_path / "Cuba").write_bytes(files("tzdata").joinpath("zoneinfo/UTC").read_bytes())
    zoneinfo.reset_tzpath([tmp_path])
    try:
        assert days_from(parse_time("2025-11-01T12:00:00Z"), "Cuba") == [24, 25, 24]
    finally:
        zoneinfo.reset_tzpath()


@pytest.mark.parametrize("time", [EARLIEST, LATEST])
def test_the_ends_of_time_have_days_too(time):
    assert days_from(time, "Pacific/Kiritimati") == [24, 24, 24]
