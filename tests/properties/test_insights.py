"""The insight stream agrees with a naive model, in any batches and across restarts."""

from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field
from itertools import count

import msgspec

from tailwatch.pipeline.access.grants import EVERYTHING, Grants
from tailwatch.pipeline.ad_hoc.feed import Feed, starting_at
from tailwatch.pipeline.basics.times import LATEST
from tailwatch.pipeline.language.programs.compiler import compile_query
from tailwatch.pipeline.log.entries import Definition, Event, Revised
from tailwatch.pipeline.sequencing.commands import decide
from tailwatch.pipeline.sequencing.insights import Author, Forget, Propose, Transition
from tailwatch.pipeline.sequencing.sequencer import Draft, SequencerSettings
from tailwatch.tables.log.batches import Append, decode_batch
from tests.properties import streams
from tests.properties.examples import examples
from tests.properties.in_memory import MemoryState, add_to
from tests.properties.naive.log import Change
from tests.properties.on_disk import FORGETFUL, RESTARTING, STEADY, DiskHost

TEXT = "private-text"
MOVES = {("proposed", "confirmed"), ("proposed", "rejected"), ("proposed", "superseded")}
MOVES.add(("confirmed", "superseded"))
STATUSES = ["proposed", "confirmed", "confirmed", "rejected", "superseded", "forgotten"]
# Workspaces and namespaces have different names, so one set says what a principal sees.
SEES = {"ops": {"prod", "dev", "a", "b"}, "pat": {"prod", "a", "b"}, "sam": {"prod", "dev", "a"}}
WRITES = {"ops": {"a", "b"}, "pat": {"a", "b"}, "sam": {"a"}}
REVIEWS = {"ops": {"a", "b"}, "pat": {"a"}, "sam": set()}
GRANTS = {
    "ops": EVERYTHING,
    "pat": Grants(workspaces={"prod": None}, namespaces=frozenset("*")),
    "sam": Grants(workspaces={"prod": None, "dev": None}, namespaces=frozenset("a")),
}


@dataclass
class Known:
    namespace: str
    needs: set
    ancestors: set
    statuses: list = field(default_factory=list)
    corrects: str | None = None
    corrected_by: str | None = None


class Model:
    """A method for each command, which returns the code that refuses it, if any."""

    def __init__(self):
        self.log, self.insights, self.events = [], {}, {}

    def propose(self, who, name, proposal):
        namespace, evidence, old = proposal["namespace"], proposal["evidenceEventIds"], proposal["supersedes"]
        if namespace not in WRITES[who]:
            return "permission_denied"
        if name in self.insights:
            return None
        cited = [self._seen(who, each) for each in [*proposal["dependsOn"], *filter(None, [old])]]
        workspaces = {self.events.get(each) for each in evidence}
        if not workspaces <= SEES[who] or any(not each or "forgotten" in each.statuses for each in cited):
            return "invalid_insight"
        new = Known(namespace, {namespace, *workspaces}, set(proposal["dependsOn"]))
        for parent in proposal["dependsOn"]:
            new.needs |= self.insights[parent].needs
            new.ancestors |= self.insights[parent].ancestors
        if old in new.ancestors:
            return "invalid_insight"
        if old and (self.insights[old].statuses[-1], "superseded") not in MOVES:
            return "invalid_transition"
        self.insights[name] = new
        self._revise(name, "proposed")
        new.corrects = old
        if old and (self.insights[old].statuses == ["proposed"] or not self._may_not_review(who, old)):
            self._correct(old, name)
        return None

    def move(self, who, name, status, expected):
        if code := self._may_not_review(who, name):
            return code
        statuses = self.insights[name].statuses
        if expected != len(statuses) or (statuses[-1], status) not in MOVES:
            return "invalid_transition"
        old, step = None, name
        while status == "confirmed" and (known := self._seen(who, self.insights[step].corrects)):
            earlier, rival = self.insights[step].corrects, self._seen(who, known.corrected_by)
            if known.statuses[-1] == "confirmed":
                old = earlier
            elif known.corrected_by != step and rival and rival.statuses[-1] not in ("rejected", "forgotten"):
                return "invalid_transition"
            if "confirmed" in known.statuses or known.corrected_by != step:
                break
            step = earlier
        if old and (code := self._may_not_review(who, old)):
            return code
        self._revise(name, status)
        return old and self._correct(old, name)

    def _correct(self, old, name):
        self.insights[old].corrected_by = name
        self._revise(old, "superseded")

    def forget(self, who, name):
        code = self._may_not_review(who, name)
        return (
            code if code or "forgotten" in self.insights[name].statuses else self._revise(name, "forgotten")
        )

    def seen_by(self, who):
        return [each for each in self.log if isinstance(each, tuple) and self._seen(who, each[0])]

    def _seen(self, who, name):
        known = self.insights.get(name)
        return known if known and known.needs <= SEES[who] else None

    def _may_not_review(self, who, name):
        if not self._seen(who, name):
            return "not_found"
        return None if self.insights[name].namespace in REVIEWS[who] else "permission_denied"

    def _revise(self, name, status):
        self.insights[name].statuses.append(status)
        self.log.append((name, len(self.insights[name].statuses), status))


class Run:
    def __init__(self, rng, path, outcomes):
        self.rng, self.path, self.outcomes = rng, path, outcomes
        self.model, self.stored, self.proposals = Model(), [], {}
        self.numbers, self.host = count(1), DiskHost(path)

    def begin(self):
        self.pace = self.rng.choice([STEADY, RESTARTING, FORGETFUL])
        self.host.begin(self.pace)
        self.host.configure(
            [Definition(who, who, "from insights", {}, "earliest", (), GRANTS[who], who) for who in GRANTS]
        )
        self.model.log += [None] * len(GRANTS)

    def reopen(self):
        deliveries = self.host.deliveries
        self.host.close()
        self.host = DiskHost(self.path)
        self.host.resume(deliveries, self.pace)

    def close(self):
        self.host.close()

    def batch(self):
        rng, model, replica = self.rng, self.model, self.host.replica
        draft = Draft(replica, SequencerSettings(), LATEST)
        # As on a host, commands can cite only the events of earlier batches.
        events = {}
        self._add_events(draft, events)
        commands, codes = zip(*(self._command() for _ in range(rng.choice([1, 1, 3, 8]))), strict=True)
        decide(draft, commands, replica, 0)
        self._add_events(draft, events)
        model.events |= events

        assert [answer.code for answer in draft.answers] == list(codes)
        append = Append.drafted(draft)
        assert not (all(codes) and append.insights)
        assert TEXT.encode() not in msgspec.json.encode(decode_batch(append.packed))
        replica.append(append)
        self.outcomes.update((type(each).__name__, code) for each, code in zip(commands, codes, strict=True))

    def check_history(self):
        """Every revision is as it was first stored, but for the text of a forgotten insight."""
        now = [each.insight for each in self.host.replica.insights.after(0)]
        assert list(map(_essence, now)) == self.model.seen_by("ops")
        self.stored += now[len(self.stored) :]
        for first, insight in zip(self.stored, now, strict=True):
            if "forgotten" in self.model.insights[insight["insightId"]].statuses:
                gone = {"statement": None, "subject": None, "reason": None}
                assert insight == first | gone | {"sourceQuery": {"queryHash": "q"}}
            else:
                assert insight == first
                assert insight["statement"] == TEXT

    def check_order(self):
        replica = self.host.replica
        assert replica.head.global_seq == len(self.model.log)
        for seq, expected in enumerate(self.model.log, 1):
            entry = replica.entry(seq)
            assert entry.global_seq == seq
            if isinstance(entry, Revised):
                insight = replica.insights.revision(entry.insight_id, entry.revision).insight
                assert (_essence(insight), insight["globalSeq"]) == (expected, seq)
            else:
                assert expected == (entry.id if isinstance(entry, Event) else None)
        for name, known in self.model.insights.items():
            assert [
                each.status for each in replica.insights.history(name, replica.head.global_seq)
            ] == known.statuses

    def check_deliveries(self):
        self.host.catch_up()
        replica, program = self.host.replica, compile_query("from insights", {})
        for who, grants in GRANTS.items():
            feed, fed = (
                Feed(replica, MemoryState(), b"f", program, grants, starting_at(replica, program, 0, b"i")),
                [],
            )
            while feed.has_work:
                fed += [delivery.row for delivery, _ in feed.step()]
            for rows in (fed, [delivery["row"] for delivery in self.host.deliveries[who]]):
                assert [_essence(row["insight"]) for row in rows] == self.model.seen_by(who)

    def _add_events(self, draft, events):
        for _ in range(self.rng.choice([0, 0, 1, 2])):
            number = next(self.numbers)
            name, time = f"e{number}", streams.START + 100 * number
            if self.rng.random() < 0.3:
                add_to(draft, [time])
                self.model.log.append(None)
            else:
                events[name] = self.rng.choice(["prod", "prod", "dev"])
                reported = {"id": name, "type": "host", "workspace_id": events[name]}
                add_to(draft, [Change(name, "updated", time, time, reported)])
                self.model.log.append(name)

    def _command(self):
        rng, model, number = self.rng, self.model, str(next(self.numbers))
        who = rng.choice(["ops", *GRANTS])
        author = Author({"id": who}, GRANTS[who], frozenset(WRITES[who]), frozenset(REVIEWS[who]))
        name, roll = self._any(model.insights), rng.random()
        if roll < 0.08:
            return Forget(number, author, name), model.forget(who, name)
        if roll < 0.45:
            status, expected = rng.choice(STATUSES), rng.choice([1, 1, 2])
            command = Transition(number, author, name, status, expected, TEXT)
            return command, model.move(who, name, status, expected)
        if roll > 0.52 or name not in self.proposals:  # else a retry
            name = f"i{number}"
            self.proposals[name] = self._proposal()
        return Propose(number, author, name, self.proposals[name]), model.propose(
            who, name, self.proposals[name]
        )

    def _proposal(self):
        rng, model = self.rng, self.model
        return {
            "namespace": rng.choice("aab"),
            "subject": {"type": "host", "id": TEXT},
            "statement": TEXT,
            "sourceQuery": {"queryHash": "q", "sessionql": TEXT},
            "evidenceEventIds": [self._any(model.events) for _ in range(rng.randint(1, 2))],
            "dependsOn": [self._any(model.insights) for _ in range(rng.choice([0, 0, 1, 2]))],
            "supersedes": self._any(model.insights) if rng.random() < 0.35 else None,
        }

    def _any(self, names):
        """Recent ones, so that commands meet."""
        return self.rng.choice(list(names)[-5:]) if names and self.rng.random() < 0.95 else "missing"


def _essence(insight):
    return insight["insightId"], insight["revision"], insight["status"]


def test_history_is_only_appended_to_in_one_gapless_order_with_the_events(tmp_path):
    outcomes = Counter()
    for rng in examples("insights", 12):
        with closing(Run(rng, tmp_path, outcomes)) as run:
            run.begin()
            for _ in range(30):
                run.batch()
                if rng.random() < 0.3:
                    run.host.step()
                if rng.random() < 0.07:
                    run.reopen()
                run.check_history()
            run.check_order()
            run.check_deliveries()

    refusals = {
        "Propose": ["permission_denied", "invalid_insight", "invalid_transition"],
        "Transition": ["permission_denied", "not_found", "invalid_transition"],
        "Forget": ["permission_denied", "not_found"],
    }
    assert set(outcomes) == {(kind, code) for kind, codes in refusals.items() for code in (None, *codes)}
