"""Duties and source partitions are dealt out by cost, and stay where they are unless there is a need."""

from itertools import product

import pytest

from tailwatch.agents.worker.dealing import Share, deal


def grown(workers, duties=5, sources=None):
    """The shares after the workers have joined one by one."""
    shares = {}
    for number in range(workers):
        shares = deal(shares | {f"w{number}": Share()}, duties, {"a": 8} if sources is None else sources)
    return shares


def owners(shares):
    pairs = [(duty, worker) for worker, share in shares.items() for duty in share.duties]
    pairs += [
        ((topic, number), worker)
        for worker, share in shares.items()
        for topic, numbers in share.reading.items()
        for number in numbers
    ]
    assert len(dict(pairs)) == len(pairs)
    return dict(pairs)


@pytest.mark.parametrize(
    ("workers", "sequencers", "others"),
    [
        (1, (4, 8), []),
        (2, (1, 1), [(3, 7)]),
        (3, (0, 0), [(2, 4), (2, 4)]),
        (4, (0, 0), [(1, 3), (1, 4), (2, 1)]),
    ],
)
def test_the_sequencers_worker_is_spared_as_far_as_that_helps(workers, sequencers, others):
    first, *rest = [
        (len(set(share.duties) - {0}), len(share.reading.get("a", ()))) for share in grown(workers).values()
    ]
    assert (first, sorted(rest)) == (sequencers, others)


def test_everything_has_one_owner_and_stays_when_nothing_changes():
    for workers, duties, count in product(range(1, 7), (2, 3, 5, 17), (0, 1, 3, 32)):
        sources = {"a": count, "b": 2}
        shares = grown(workers, duties, sources)
        assert owners(shares).keys() == {
            *range(duties),
            *(("a", n) for n in range(count)),
            ("b", 0),
            ("b", 1),
        }
        assert owners(shares)[0] == "w0"
        assert deal(dict(reversed(shares.items())), duties, sources) == shares


def test_a_worker_that_joins_or_leaves_moves_only_its_own_share():
    four, five = grown(4, 13, {"a": 24}), grown(5, 13, {"a": 24})
    assert {worker for _, worker in owners(five).items() - owners(four).items()} == {"w4"}
    left = deal({worker: share for worker, share in five.items() if worker != "w2"}, 13, {"a": 24})
    assert {worker for _, worker in owners(five).items() - owners(left).items()} == {"w2"}


def test_each_topic_is_spread_by_itself():
    shares = grown(5, sources={"busy": 8, "idle": 8})
    assert [len(share.reading.get("busy", ())) for share in shares.values()] == [0, 2, 2, 2, 2]


def test_an_outdated_claim_and_what_no_longer_exists_are_dropped():
    held = {"current": Share([0], {"a": [0]}), "woken": Share([0, 1, 9], {"a": [0, 5], "gone": [0]})}
    dealt = owners(deal(held, 2, {"a": 1}))
    assert dealt.keys() == {0, 1, ("a", 0)} and (dealt[0], dealt[1]) == ("current", "woken")
