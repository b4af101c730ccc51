"""A shard pauses when it has made many rows, and gives the same deliveries for it."""

from functools import partial

import pytest

from tailwatch.pipeline.access.grants import EVERYTHING
from tailwatch.pipeline.basics.times import LATEST
from tailwatch.pipeline.log.entries import Definition
from tailwatch.pipeline.sequencing.sequencer import Draft, SequencerSettings
from tailwatch.tables.log.batches import Append
from tests.properties import test_joining
from tests.properties.on_disk import STEADY
from tests.support.records import change


@pytest.mark.parametrize(
    "scenario",
    [
        test_joining.test_a_late_start_at_earliest_misses_nothing,
        partial(
            test_joining.test_from_its_start_on_it_gives_what_one_that_had_always_run_would, way="a time"
        ),
        test_joining.test_after_new_grants_a_subscription_goes_on_as_if_it_always_had_them,
    ],
    ids=["late", "mid-log", "new grants"],
)
def test_pausing_after_every_delivery_changes_nothing(host, monkeypatch, scenario):
    monkeypatch.setattr("tailwatch.pipeline.subscriptions.subscription._ROOM", 1)
    scenario(host, STEADY, 5)


def test_long_rankings_are_not_piled_up_in_one_checkpoint(host, monkeypatch):
    monkeypatch.setattr("tailwatch.pipeline.subscriptions.subscription._ROOM", 80_000)
    query = "from events | sort by globalSeq desc | limit 1000 | project globalSeq"
    host.begin()
    host.configure([Definition("latest", None, query, {}, "earliest", (), EVERYTHING)])
    draft = Draft(host.replica, SequencerSettings(), LATEST)
    draft.add([change(f"host-{number}") for number in range(400)])
    host.replica.append(Append.drafted(draft))

    rows_by_checkpoint, rankings = [], host.deliveries["latest"]
    while host.shard.has_work:
        before = len(rankings)
        host.step()
        rows_by_checkpoint.append(sum(len(ranking["rows"]) for ranking in rankings[before:]))
    assert [len(ranking["rows"]) for ranking in rankings] == list(range(1, 401))
    assert max(rows_by_checkpoint) <= 10_400
