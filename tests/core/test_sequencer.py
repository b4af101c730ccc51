import json
from contextlib import closing

import pytest
from msgspec.structs import replace

from tailwatch.pipeline.basics.times import DAY, MINUTE
from tailwatch.pipeline.decoding.records import PlainRecord
from tailwatch.pipeline.sequencing.sequencer import BATCH_BYTES, Counts, Draft, SequencerSettings
from tailwatch.pipeline.sources.base import BuiltIn
from tailwatch.tables.state.scratch import Scratch
from tests.resume.layouts import session_event
from tests.support.records import change, delete, padded

WALL = 1000 * DAY


@pytest.fixture
def tables():
    with closing(Scratch()) as tables:
        yield tables


@pytest.fixture(params=["one batch", "a batch each"])
def sequence(request, tables):
    """What is remembered within a batch must be what is remembered from the tables."""

    def sequence(*records, **settings):
        entries, counts = [], Counts()
        for some in [records] if request.param == "one batch" else [[record] for record in records]:
            draft = Draft(tables, SequencerSettings(**settings), WALL, counts)
            assert draft.add(some) == len(some)
            tables.append(draft.batch(), draft.accepted)
            entries += draft.batch().entries
        return entries, counts

    return sequence


def event(id, time=1):
    return change("r", id=id, time=time)


def ids(entries):
    return "".join(entry.id for entry in entries)


def test_a_b_a_counts_two(sequence):
    entries, counts = sequence(event("A"), event("B"), event("A"), PlainRecord(None), event("C"))

    assert [(entry.global_seq, entry.id) for entry in entries] == [(1, "A"), (2, "B"), (3, "C")]
    assert counts == Counts(records=5, events=3, duplicates=1, skipped=1)


@pytest.mark.parametrize(("later", "expected"), [(7 * DAY, "AB"), (7 * DAY + 1, "ABA")])
def test_an_id_is_remembered_for_seven_days_of_the_clock(sequence, later, expected):
    assert ids(sequence(event("A"), event("B", 1 + later), event("A"))[0]) == expected


@pytest.mark.parametrize(("sent", "expected"), [("ABCA", "ABC"), ("ABCDA", "ABCDA"), ("ABACDAA", "ABCDA")])
def test_only_the_last_ids_are_remembered(sequence, sent, expected):
    assert ids(sequence(*map(event, sent), duplicate_count=3)[0]) == expected


def test_a_rejected_id_is_not_remembered(sequence):
    entries, counts = sequence(replace(event("A"), value=b"{"), event("A"))

    assert (ids(entries), counts.rejected, counts.duplicates) == ("A", 1, 0)


def test_the_clock_only_rises_and_never_passes_the_wall(sequence):
    times = [10, 5, WALL + MINUTE + 1, 20, WALL + MINUTE]

    entries, _ = sequence(*(event(str(time), time) for time in times))

    assert [entry.stamp for entry in entries] == [10, 10, 10, 20, WALL]
    assert [entry.time for entry in entries] == times


def test_the_clock_follows_the_timestamp_of_events_only(sequence):
    entries, _ = sequence(
        replace(event("A", 50), timestamp=10),
        event("A", 900),
        PlainRecord(None, timestamp=900),
        PlainRecord(b"{", timestamp=900),
        replace(event("B", 20), timestamp=None),
    )

    assert [entry.stamp for entry in entries] == [10, 20]


def test_what_is_not_reported_is_kept_and_what_is_reported_replaces_it_whole(sequence):
    entries, _ = sequence(
        change("r", {"a": 1, "b": 2}),
        change("r", None, workspace=None, operation="created"),
        change("r", {"a": 3}, workspace="dev"),
        change("r", {}, workspace=None),
    )

    states = [(entry.resource.workspace_id, entry.resource.data) for entry in entries]
    assert states == [("prod", {"a": 1, "b": 2}), ("prod", {"a": 1, "b": 2}), ("dev", {"a": 3}), ("dev", {})]
    assert [entry.previous for entry in entries] == [None, *(entry.resource for entry in entries[:-1])]


def test_an_empty_workspace_clears_it_until_another_is_reported(sequence):
    entries, _ = sequence(*(change("r", workspace=each) for each in ("", "prod", "", None, "dev")))

    assert [entry.resource.workspace_id for entry in entries] == [None, "prod", None, None, "dev"]


def test_a_delete_has_the_stored_state_and_the_next_event_starts_from_nothing(sequence):
    (made, deleted, again, unknown), _ = sequence(
        change("r", {"a": 1}, kind="new_kind"), delete("r"), change("r", workspace=None), delete("other")
    )

    assert deleted.resource == deleted.previous == made.resource
    assert deleted.type == "redhat.inventory.resources.new_kind.deleted"
    assert (again.previous, again.resource.workspace_id, again.resource.data) == (None, None, None)
    assert (unknown.type, unknown.resource.type, unknown.previous) == (None, None, None)


def test_a_session_shares_neither_state_nor_ids_with_a_resource(sequence):
    def session(id):
        fields = {"schemaVersion": "1.0", "eventId": id, "type": "x", "sessionId": "s"}
        return PlainRecord(json.dumps(fields).encode(), timestamp=1)

    entries, _ = sequence(
        change("session:s", id="A"), session("A"), session("B"), other_sources=BuiltIn(workspace="ml")
    )

    found = [(entry.operation, entry.resource.workspace_id, entry.previous is None) for entry in entries[1:]]
    assert found == [("created", "ml", True), ("updated", "ml", False)]


def test_each_session_has_its_own_event_ids(sequence):
    sent = [("s", "A"), ("t", "A"), ("s", "A"), ("s", "tA"), ("st", "A")]

    entries, counts = sequence(*(session_event(*each) for each in sent))

    assert [(each.session.session_id, each.id) for each in entries] == list(dict.fromkeys(sent))
    assert counts.duplicates == 1


@pytest.mark.parametrize(
    ("default", "named", "expected"),
    [
        (None, ["a", "b", None, "", "a"], ["a", "a", "a", "a"]),
        (None, [None, "a", "b", None], [None, "a", "a"]),
        ("ml", [None, None, "a", "ml", None], ["ml", "ml", "a", "a"]),
        ("ml", [None, "ml", "a", None], ["ml", "ml", "ml"]),
    ],
)
def test_the_first_event_that_names_a_workspace_fixes_the_sessions(sequence, default, named, expected):
    records = [session_event("s", str(number), each) for number, each in enumerate(named)]

    entries, counts = sequence(*records, other_sources=BuiltIn(workspace=default))

    assert [entry.resource.workspace_id for entry in entries] == expected
    assert (counts.rejected, counts.duplicates) == (1, 0)


def test_another_tenants_event_is_a_dead_letter_even_under_a_known_id(tables):
    draft = Draft(tables, SequencerSettings(), WALL)
    draft.add([session_event("s", "A", "a"), session_event("s", "A", "b")])

    [reject] = draft.rejects
    assert "the session 's' belongs to the workspace 'a', but this event names 'b'" in reject.cause


def test_a_batch_is_cut_by_the_bytes_of_its_resources(tables):
    """The small records stand for the large resource, which each entry holds twice."""
    records = [padded("r", BATCH_BYTES * 22 // 100), *(change("r") for _ in range(7))]
    sizes = []
    while records:
        draft = Draft(tables, SequencerSettings(), WALL)
        records = records[draft.add(records) :]
        tables.append(draft.batch(), draft.accepted)
        sizes.append((draft.counts.records, tables.head.global_seq))

    assert sizes == [(3, 3), (3, 6), (2, 8)]


def test_a_draft_that_is_dropped_changes_nothing(tables):
    for _ in range(2):
        draft = Draft(tables, SequencerSettings(), WALL)
        draft.add([event("A", 10)])
        draft.tick(5)

        assert [(entry.global_seq, entry.stamp) for entry in draft.batch().entries] == [(1, 10), (2, 10)]
