"""When the memory for requests is full, the principal that holds the most gives way."""

from contextlib import ExitStack

import pytest

from tailwatch.api.handling.memory_pool import MemoryPool
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.tables.state.spill import Spill
from tailwatch.tables.storage.memory import MIB


@pytest.fixture
def pool():
    return MemoryPool(10 * MIB)


@pytest.fixture
def claim(pool):
    with ExitStack() as stack:
        yield lambda principal: stack.enter_context(pool.claim(principal))
    assert pool.used == 0


def test_the_largest_principal_is_refused_and_may_try_again(pool, claim):
    claim("small").add(MIB)
    claim("large").add(9 * MIB)
    with pytest.raises(TailwatchError, match="holds the most") as refusal:
        claim("large").add(1)
    assert refusal.value.retryable and pool.used == 10 * MIB


def test_a_request_that_can_never_fit_is_told_so(claim):
    with pytest.raises(TailwatchError, match="raise memory") as refusal:
        claim("alone").resize(11 * MIB)
    assert not refusal.value.retryable


def test_room_is_made_by_shedding_and_only_then_by_ending_requests(pool, claim):
    happened = []
    for name, stalled_since in (("recent", 2), ("oldest", 1)):
        each = claim("large")
        each.add(3 * MIB + stalled_since)
        each.resize(MIB)
        each.stalled_since = stalled_since
        each.shed = lambda name=name: happened.append(f"{name} shed") or 0
        each.revoke = lambda _, name=name: happened.append(f"{name} ended")
    claim("small").add(2 * MIB)
    assert happened == ["oldest shed"]
    claim("small").add(2 * MIB)
    assert happened == ["oldest shed", "recent shed", "recent ended"]
    assert pool.used <= pool.capacity


def test_it_is_never_overdrawn_for_requests_that_cannot_be_ended(pool, claim):
    claim("large").add(9 * MIB)
    with pytest.raises(TailwatchError):
        claim("small").add(2 * MIB)
    assert pool.used == 9 * MIB


def test_each_principal_has_a_quota_of_disk_for_spilled_state(tmp_path):
    def store(loan, key):
        loan.state.put(loan.prefix + key, "x" * 400_000)
        loan.write_out()
        loan.keep_small()

    spill = Spill(tmp_path / "spill")
    with spill.lend("alice", MIB) as first, spill.lend("bob", MIB) as other:
        for _ in range(5):  # what is overwritten counts once
            store(first, b"a")
        store(first, b"b")
        store(other, b"a")
        with (
            spill.lend("alice", MIB) as second,
            pytest.raises(TailwatchError, match="spill_bytes") as refusal,
        ):
            store(second, b"a")
        assert refusal.value.retryable
        first.state.delete(first.prefix + b"a")
        store(first, b"c")
    assert not spill.on_disk and not list(spill.database["state"].scan(b""))
    spill.close()
