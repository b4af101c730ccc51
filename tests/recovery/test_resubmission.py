from contextlib import closing

import pytest
from msgspec.structs import replace

from tailwatch.pipeline.basics.times import DAY
from tailwatch.pipeline.log.entries import TopicMarks
from tailwatch.pipeline.sequencing.resubmission import Outcome, Resubmission, Resubmitter
from tailwatch.pipeline.sequencing.sequencer import Draft, SequencerSettings
from tailwatch.tables.log.batches import Append
from tailwatch.tables.log.replica import Replica
from tests.resume.layouts import session_event
from tests.support.records import change, delete, padded

START = 20_000 * DAY


@pytest.fixture
def replica(tmp_path):
    with closing(Replica(tmp_path, "scratch")) as replica:
        yield replica


def resubmit(replica, *records, wall=START, force=False):
    """The outcomes of those that one batch has room for."""
    draft = Draft(replica, SequencerSettings(), wall)
    Resubmitter(draft, replica, SequencerSettings()).decide(
        [Resubmission("", each, force) for each in records]
    )
    draft.tick(wall)
    draft.swept = replica.sweepable(draft)
    replica.append(Append.drafted(draft))
    return [Outcome.of(answer).outcome for answer in draft.answers]


def test_the_guards_hold_within_one_batch(replica):
    new, old = change("a", time=START), change("a", time=START - 1)
    assert resubmit(replica, new, new, old) == ["event", "duplicate", "superseded"]


def test_a_deleted_resource_is_not_brought_back(replica):
    resubmit(replica, delete("a", time=START))
    assert resubmit(replica, change("a", time=START - 1)) == ["superseded"]


def test_a_record_whose_id_may_have_been_forgotten_needs_force(replica):
    record, later = change("a", time=START), START + 10 * DAY
    resubmit(replica, record)
    resubmit(replica, wall=later)
    replica.expire(later - DAY)
    assert replica.trim(replica.earliest)
    assert resubmit(replica, record, wall=later) == ["duplicate"]  # its id is swept with this batch
    assert resubmit(replica, record, change("b", time=later), wall=later) == ["too_old", "event"]
    assert resubmit(replica, record, wall=later, force=True) == ["event"]


def test_what_a_batch_has_no_room_for_is_left_undecided(replica):
    assert resubmit(replica, padded("a", 5_000_000), change("b")) == ["event"]


@pytest.mark.parametrize("force", [False, True])
def test_an_event_that_would_move_a_session_is_rejected_until_it_is_mended(replica, force):
    first, moving = session_event("s", "e1", "prod"), session_event("s", "e1", "dev")
    mended = session_event("s2", "e1", "dev")

    assert resubmit(replica, first, moving, mended, force=force) == ["event", "rejected", "event"]
    assert resubmit(replica, moving, first, force=force) == ["rejected", "duplicate"]


def test_a_record_that_is_known_only_by_its_place_in_a_recreated_topic_is_resubmitted_once(replica):
    draft = Draft(replica, SequencerSettings(), START)
    draft.topics = {"t": TopicMarks(generation=1)}
    replica.append(Append.drafted(draft))
    nameless = replace(delete("a", time=START), headers=[("operation", b"deleted")])
    record = replace(nameless, topic="t", partition=0, offset=0)

    assert resubmit(replica, record) + resubmit(replica, record) == ["event", "duplicate"]
