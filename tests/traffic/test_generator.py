import gc
import sys
from collections import Counter, defaultdict, deque
from itertools import islice, pairwise

import pytest

from tailwatch.pipeline.decoding.decoder import decode
from tailwatch.pipeline.decoding.records import UnreadableError
from tailwatch.tools.traffic.generator import WORKSPACE_PARENTS, Traffic
from tests.traffic.history import START, changed, replay


def take(count, **options):
    return list(islice(Traffic(start=START, **options), count))


def test_the_seed_decides_the_records():
    traffic = Traffic(seed=1, start=START, broken=0.01)
    assert list(islice(traffic, 3000)) == list(islice(traffic, 3000)) == take(3000, seed=1, broken=0.01)
    assert take(10, seed=1) != take(10, seed=2)


@pytest.mark.parametrize("rate", [0.1, 20, 50_000])
def test_time_passes_at_the_rate_and_never_goes_back(rate):
    times = [record.timestamp for record in take(5000, rate=rate)]
    assert times == sorted(times)
    assert times[0] >= START
    assert times[-1] - START == pytest.approx(5000 / rate * 1000, abs=1 + 1000 / rate)


def test_a_resource_keeps_to_one_partition_and_offsets_have_no_gaps():
    partitions, offsets = {}, defaultdict(list)
    for record in take(5000, partitions=3, topic="inventory", broken=0.01):
        assert record.topic == "inventory"
        assert partitions.setdefault(record.key, record.partition) == record.partition
        offsets[record.partition].append(record.offset)
    assert set(offsets) == {0, 1, 2}
    assert all(each == list(range(len(each))) for each in offsets.values())


def test_redeliveries_repeat_a_record_at_once_or_later():
    first, distances = {}, []
    for record in take(10_000, duplicates=0.05):
        original = first.setdefault(decode(record).event_id, record)
        if original is not record:
            assert (record.key, record.value) == (original.key, original.value)
            distances.append(record.offset - original.offset)
    assert len(distances) == pytest.approx(500, rel=0.2)
    assert min(distances) == 1
    assert max(distances) > 10


@pytest.mark.parametrize("share", [0, 0.1, 1])
def test_the_broken_share_is_unreadable(share):
    unreadable = 0
    for record in take(5000, broken=share, duplicates=0):
        try:
            assert decode(record) is not None
        except UnreadableError:
            unreadable += 1
    assert unreadable == (pytest.approx(500, rel=0.2) if share == 0.1 else 5000 * share)


@pytest.mark.parametrize("seed", range(20))
def test_the_first_records_have_alerts_for_both_principals_of_the_demo(seed):
    failures, deletes = Counter(), Counter()
    for step in replay(Traffic(seed, start=START), 300):
        tree = WORKSPACE_PARENTS.get(step.resource.workspace_id, step.resource.workspace_id)
        failures[tree] += changed(step, "cluster_status") == ("READY", "FAILED")
        deletes[tree] += (step.operation, step.resource.type) == ("deleted", "host")
    assert min(failures["prod"], failures["staging"], deletes["prod"], deletes["staging"]) >= 3


def test_creations_and_updates_mix_from_the_beginning():
    operations = Counter(step.operation for step in replay(Traffic(resources=100_000, start=START), 100))
    assert min(operations["created"], operations["updated"]) >= 25


def test_numbered_workspaces_are_skewed():
    steps = replay(Traffic(resources=10_000, workspaces=50, start=START), 20_000)
    sizes = Counter(step.resource.workspace_id for step in steps if step.operation == "created")
    del sizes[None]
    assert set(sizes) == {f"ws-{n:04}" for n in range(50)}
    assert sizes["ws-0000"] / sizes["ws-0009"] == pytest.approx(10, rel=0.3)


@pytest.mark.parametrize("rate", [0.01, 20, 1e6])
def test_the_smallest_fleet_keeps_going(rate):
    steps = list(replay(Traffic(resources=1, workspaces=1, start=0, rate=rate), 10_000))
    assert steps[-1].population < 20
    assert all(earlier.time <= later.time + 300 for earlier, later in pairwise(steps))


@pytest.mark.parametrize("rate", [20, 100_000])
def test_memory_does_not_grow_with_the_records(rate):
    records = iter(Traffic(start=START, rate=rate))

    def blocks_after(count):
        deque(islice(records, count), maxlen=0)
        gc.collect()
        return sys.getallocatedblocks()

    settled = blocks_after(30_000)
    assert blocks_after(100_000) - settled < 2000  # one batch of hosts takes about 1,000


@pytest.mark.parametrize(
    "option",
    [
        {"resources": 0},
        {"workspaces": 0},
        {"partitions": 0},
        {"rate": 0},
        {"rate": float("nan")},
        {"duplicates": -0.1},
        {"broken": 1.5},
        {"duplicates": 0.6, "broken": 0.6},
        {"start": -1},
    ],
)
def test_a_senseless_option_is_refused_by_name(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        Traffic(**{"start": START} | option)
