"""The soak runs, and its verdicts tell growth from noise."""

from contextlib import ExitStack

import pytest

from tests.benchmarks.soak import BUDGET, MIB, disk_is_bounded, memory_is_flat, soak

SAMPLES = range(360)


def test_memory_may_fill_early_but_not_creep_or_pass_the_budget():
    level = [(100 + min(at, 60) + at % 3) * MIB for at in SAMPLES]
    assert memory_is_flat(level)
    assert not memory_is_flat([size + at * MIB // 12 for at, size in enumerate(level)])
    assert not memory_is_flat([*level[:-1], BUDGET + 1])


def test_disk_may_rise_and_fall_but_not_grow():
    sawtooth = [(10 + at % 20) * MIB for at in SAMPLES]
    assert disk_is_bounded(sawtooth)
    assert not disk_is_bounded([size + at * MIB // 10 for at, size in enumerate(sawtooth)])


@pytest.mark.kafka
def test_a_few_seconds_of_the_soak_give_samples():
    with ExitStack() as stack:
        memory, disk, *_ = soak(stack, minutes=0.1, rate=20)

    assert memory.keys() == {"worker-1", "worker-2"} and all(map(all, memory.values()))
    assert disk["topic PREFIX.log"][-1] > 0
