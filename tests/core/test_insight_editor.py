"""Which corrections supersede an insight, and which event a cited id means."""

from contextlib import closing

import pytest

from tailwatch.pipeline.access.grants import Grants
from tailwatch.pipeline.basics.times import LATEST
from tailwatch.pipeline.log.entries import read_cause
from tailwatch.pipeline.sequencing.commands import decide
from tailwatch.pipeline.sequencing.insights import Author, Forget, Propose, Transition
from tailwatch.pipeline.sequencing.sequencer import Draft, SequencerSettings
from tailwatch.tables.log.batches import Append
from tailwatch.tables.log.replica import Replica
from tests.resume.layouts import session_event
from tests.support.insight_site import proposal
from tests.support.records import change


def author(reviews="", reads="ab"):
    """Each namespace is one letter."""
    grants = Grants(workspaces={"prod": None}, namespaces=frozenset(reads))
    return Author({"type": "user", "id": "someone"}, grants, frozenset("ab"), frozenset(reviews))


WRITER, REVIEWER = author(), author("ab")


class Desk:
    """Each method returns the code of a refusal, or None."""

    def __init__(self, replica):
        self.replica = replica

    def send(self, *records):
        draft = Draft(self.replica, SequencerSettings(), LATEST)
        draft.add(records)
        self.replica.append(Append.drafted(draft))

    def decide(self, command):
        draft = Draft(self.replica, SequencerSettings(), LATEST)
        decide(draft, [command], self.replica, 0)
        self.replica.append(Append.drafted(draft))
        self.message = draft.answers[0].message
        return draft.answers[0].code

    def propose(self, name, supersedes=None, by=WRITER, namespace="a", cites=("e",), global_seqs=None):
        body = proposal("finding", *cites, namespace=namespace, supersedes=supersedes, dependsOn=[])
        return self.decide(Propose("", by, name, body, causes=global_seqs))

    def move(self, name, status="confirmed", by=REVIEWER):
        return self.decide(Transition("", by, name, status, self.latest(name).number, None))

    def latest(self, name):
        return self.replica.insights.history(name, self.replica.head.global_seq)[-1]

    def statuses(self, *names):
        return [self.latest(name).status for name in names]


@pytest.fixture
def desk(tmp_path):
    with closing(Replica(tmp_path, "scratch")) as replica:
        desk = Desk(replica)
        desk.send(change("h", id="e"))
        assert (desk.propose("old"), desk.move("old")) == (None, None)
        yield desk


@pytest.mark.parametrize(("verdict", "then"), [("confirmed", "superseded"), ("rejected", "confirmed")])
def test_a_confirmed_insight_stays_until_its_correction_is_confirmed(desk, verdict, then):
    assert desk.propose("new", "old") is None
    assert desk.statuses("old", "new") == ["confirmed", "proposed"]

    assert desk.move("new", verdict) is None
    assert desk.statuses("old", "new") == [then, verdict]


@pytest.mark.parametrize(("reviews", "then"), [("a", "superseded"), ("b", "confirmed")])
def test_only_a_reviewer_of_its_namespace_supersedes_it_at_once(desk, reviews, then):
    desk.propose("new", "old", author(reviews), "b")

    assert desk.statuses("old") == [then]
    assert desk.move("new") is None


def test_a_correction_in_another_namespace_needs_a_reviewer_of_both(desk):
    desk.propose("new", "old", namespace="b")

    assert [desk.move("new", by=author(each)) for each in "ab"] == ["permission_denied"] * 2
    assert desk.statuses("old", "new") == ["confirmed", "proposed"]
    assert desk.move("old", "superseded", author("a")) is desk.move("new", by=author("b")) is None


def test_a_reviewer_who_cannot_see_the_old_insight_neither_learns_of_it_nor_moves_it(desk):
    desk.propose("new", "old", namespace="b")

    assert desk.move("new", by=author("ab", reads="b")) is None
    assert desk.statuses("old", "new") == ["confirmed", "confirmed"]


def test_of_rival_corrections_one_wins(desk):
    assert desk.propose("one", "old") is desk.propose("other", "old") is desk.move("other") is None

    assert desk.move("one") == "invalid_transition" and "corrected by other" in desk.message
    assert desk.move("one", "rejected") is None


def test_a_hidden_rival_refuses_nothing(desk):
    desk.propose("one", "old")
    desk.propose("hidden", "old", namespace="b")
    desk.move("hidden")

    assert desk.move("one", by=author("a", reads="a")) is None


def test_a_correction_of_a_waiting_correction_takes_its_place(desk):
    desk.propose("draft", "old")
    desk.propose("final", "draft")
    assert desk.statuses("old", "draft") == ["confirmed", "superseded"]

    assert desk.move("final") is None
    assert desk.statuses("old", "final") == ["superseded", "confirmed"]
    assert desk.propose("later", "final", REVIEWER) is desk.move("later") is None


def test_a_correction_outlives_the_forgetting_of_the_old_insight(desk):
    desk.propose("new", "old")
    desk.decide(Forget("", REVIEWER, "old"))

    assert desk.move("new") is None
    assert desk.statuses("old") == ["forgotten"]


def evidence(desk, name):
    return [each.resource.id for each in desk.replica.events_at(desk.latest(name).evidence)]


def test_a_cited_id_is_sought_among_what_the_writer_sees(desk):
    desk.send(*(session_event(name, "twin", name) for name in ("vault", "prod", "dev")))
    desk.send(session_event("vault", "e", "vault"))

    assert desk.propose("new", cites=["twin", "e"]) is None
    assert evidence(desk, "new") == ["session:prod", "h"]


@pytest.mark.parametrize("cited", ["twin", "e"])
def test_an_ambiguous_id_is_refused(desk, cited):
    desk.send(session_event("s", "twin"), session_event("t", "twin"), session_event("t", "e"))

    assert desk.propose("new", cites=[cited]) == "invalid_insight" and "ambiguous" in desk.message


def test_a_sinks_evidence_is_the_events_that_caused_it_whatever_shares_their_ids(desk):
    desk.send(session_event("s", "e"), session_event("t", "e"), session_event("hidden", "e", "vault"))
    first, second, hidden = desk.replica.events_at(
        range(desk.replica.head.global_seq - 2, desk.replica.head.global_seq + 1)
    )
    names, global_seqs = zip(*map(read_cause, [second.cause, "e", first.cause]), strict=True)

    assert desk.propose("new", cites=names, global_seqs=global_seqs) is None
    assert evidence(desk, "new") == ["session:t", "h", "session:s"]
    assert desk.propose("other", global_seqs=[hidden.global_seq]) == "invalid_insight"
