"""Decide the commands that propose, review, resolve and forget insights.

The sequencer takes them one at a time, so when two reviewers race, exactly one wins. Each accepted command
appends a revision. Only forgetting changes earlier revisions: it erases their text.
"""

from collections.abc import Sequence
from hashlib import sha256
from itertools import islice

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from tailwatch.pipeline.access.grants import Grants, union
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.basics.times import format_time
from tailwatch.pipeline.log.entries import KESSEL, Event, JsonObject
from tailwatch.pipeline.log.reading import Log
from tailwatch.pipeline.log.revisions import FORGOTTEN, TRANSITIONS, Revision, without_text
from tailwatch.pipeline.output.deliveries import shown_by, sight_of
from tailwatch.pipeline.sequencing.sequencer import Draft

MAX_ANCESTORS = 1000
_INHERITED_EVIDENCE = 10
_RESOLVED_AT_ONCE = 100


class Author(Struct):
    """Who gives a command, and what they may see and do."""

    actor: JsonObject
    grants: Grants
    writes: frozenset[str]
    reviews: frozenset[str]
    """`writes` and `reviews` are namespaces, where "*" means all."""


class Propose(Struct, tag="propose"):
    """A command that makes a new insight."""

    id: str
    author: Author
    insight_id: str
    proposal: JsonObject
    """The request's fields, which the caller has already validated."""
    also_needs: Grants | None = None
    """Further grants that readers need, if the statement rests on more events than it cites."""
    causes: list[int | None] | None = None
    """Set by a sink: the global_seq of each cited event, or None where its id is enough."""
    alert: str | None = None
    """Set by a sink: the firing alert that it is made from."""


class Transition(Struct, tag="transition"):
    """A command that changes an insight's status, if the insight is still at the expected revision."""

    id: str
    author: Author
    insight_id: str
    status: str
    expected_revision: int
    reason: str | None


class Forget(Struct, tag="forget"):
    """A command that erases an insight's text."""

    id: str
    author: Author
    insight_id: str


class Resolve(Struct, tag="resolve"):
    """A sink's command that marks the insights made from an alert, which has resolved.

    It takes them a page at a time, newest first. The answer's `count` is the `before` of the next page, or 0.
    """

    id: str
    author: Author
    alert: str
    reason: str
    before: int = 0


InsightCommand = Propose | Transition | Forget


def no_such_insight() -> TailwatchError:
    return TailwatchError("not_found", "there is no such insight")


def _has_right(namespaces: frozenset[str], namespace: str) -> bool:
    return namespace in namespaces or "*" in namespaces


def require_right(namespaces: frozenset[str], namespace: str, right: str) -> None:
    if not _has_right(namespaces, namespace):
        raise TailwatchError(
            "permission_denied", f"this needs the {right} right on the namespace {namespace!r}"
        )


class InsightEditor:
    """Applies insight commands to one draft."""

    def __init__(self, log: Log, draft: Draft) -> None:
        self._log, self._draft = log, draft
        self._drafted: dict[str, list[Revision]] = {}

    def decide(self, command: InsightCommand) -> int:
        """Return the number of the resulting revision. A refusal raises before anything is written."""
        if isinstance(command, Propose):
            return self._propose(command)
        latest = self._visible(command.insight_id, command.author)
        if latest is None:
            raise no_such_insight()
        require_right(command.author.reviews, latest.insight["namespace"], "review")
        return (
            self._forget(latest, command.author)
            if isinstance(command, Forget)
            else self._move(latest, command)
        )

    def resolve(self, command: Resolve) -> int:
        """Only a proposed or confirmed insight changes, so a repeat of the command does nothing."""
        before = command.before or self._log.head.global_seq + 1
        page = list(islice(self._log.insights.before(before, "alert", command.alert), _RESOLVED_AT_ONCE))
        drafted = [name for name, history in self._drafted.items() if history[0].alert == command.alert]
        for insight_id in dict.fromkeys([*drafted, *(each.id for each in page)]):
            history = self._history(insight_id)
            if history and history[-1].status in ("proposed", "confirmed"):
                self._append_after(history[-1], command.author, "resolved", command.reason)
        return page[-1].global_seq if len(page) == _RESOLVED_AT_ONCE else 0

    def _move(self, latest: Revision, command: Transition) -> int:
        if command.expected_revision != latest.number:
            message = f"the insight is at revision {latest.number}, and {latest.status}; read it again"
            raise TailwatchError("invalid_transition", message)
        _check_transition(latest, command.status)
        old = self._awaiting(latest, command.author) if command.status == "confirmed" else None
        number = self._append_after(latest, command.author, command.status, command.reason)
        if old:
            self._supersede(old, latest.id, command.author)
        return number

    def _awaiting(self, correction: Revision, reviewer: Author) -> Revision | None:
        """The confirmed insight that confirming this one supersedes.

        One that is hidden from the reviewer stays as it is, since a refusal would reveal it.
        """
        while (name := correction.insight["supersedes"]) and (old := self._visible(name, reviewer)):
            if old.status == "confirmed":
                require_right(reviewer.reviews, old.insight["namespace"], "review")
                return old
            if old.corrected_by != correction.id:
                self._refuse_rival(old, reviewer)
                break
            if any(each.status == "confirmed" for each in self._history(old.id)):
                break
            # The correction replaced a proposal, so it also replaces what that proposal was to correct.
            correction = old
        return None

    def _refuse_rival(self, old: Revision, reviewer: Author) -> None:
        rival = self._visible(old.corrected_by, reviewer) if old.corrected_by else None
        if rival and rival.status not in ("rejected", FORGOTTEN):
            raise TailwatchError(
                "invalid_transition",
                f"the insight {old.id} has since been corrected by {rival.id}; "
                "reject this correction, or propose it again as a correction of that one",
            )

    def _supersede(self, old: Revision, correction_id: str, author: Author) -> None:
        self._append_after(replace(old, corrected_by=correction_id), author, "superseded", "corrected")

    def _forget(self, latest: Revision, author: Author) -> int:
        if latest.status == FORGOTTEN:
            return latest.number
        history = self._drafted[latest.id] = [_without_text(each) for each in self._history(latest.id)]
        self._draft.revisions += [(each.id, each.number, each) for each in history]
        return self._append_after(history[-1], author, FORGOTTEN, None)

    def _propose(self, command: Propose) -> int:
        author, proposal = command.author, command.proposal
        require_right(author.writes, proposal["namespace"], "write")
        request = sha256(msgspec.json.encode(proposal, order="sorted")).hexdigest()
        if earlier := self._history(command.insight_id):
            if earlier[0].request not in (request, ""):
                raise TailwatchError("invalid_insight", "this Idempotency-Key was used for another insight")
            return 1
        parents = [self._cited(name, author, "dependsOn") for name in proposal["dependsOn"]]
        ancestors = list(dict.fromkeys(name for parent in parents for name in (parent.id, *parent.ancestors)))
        if len(ancestors) > MAX_ANCESTORS:
            raise TailwatchError(
                "invalid_insight", f"an insight may rest on at most {MAX_ANCESTORS:,} others"
            )
        events = self._evidence(command)
        evidence = list(dict.fromkeys((event.id, event.global_seq) for event in events)) or _inherited(
            parents
        )
        needs = [
            Grants(namespaces=frozenset({proposal["namespace"]})),
            sight_of(shown_by(*(event.resource for event in events))),
        ]
        needs += [*(parent.needs for parent in parents), *filter(None, [command.also_needs])]
        old = self._corrected(proposal["supersedes"], author, ancestors) if proposal["supersedes"] else None

        insight = {"insightVersion": "1.0", "insightId": command.insight_id, "revision": 0, **proposal}
        insight["evidenceEventIds"] = [event_id for event_id, _ in evidence]
        global_seqs = [global_seq for _, global_seq in evidence]
        unborn = Revision(
            insight,
            0,
            union(needs),
            global_seqs,
            ancestors,
            request,
            old.needs if old else None,
            alert=command.alert,
        )
        self._append_after(unborn, author, "proposed", None)
        # Only a reviewer may supersede a confirmed insight. For other authors, that happens when the
        # correction is confirmed.
        if old and (old.status == "proposed" or _has_right(author.reviews, old.insight["namespace"])):
            self._supersede(old, command.insight_id, author)
        return 1

    def _corrected(self, insight_id: str, author: Author, ancestors: Sequence[str]) -> Revision:
        old = self._cited(insight_id, author, "supersedes")
        require_right(author.writes, old.insight["namespace"], "write")
        if old.id in ancestors:
            raise TailwatchError(
                "invalid_insight", "a correction may not depend on the insight that it supersedes"
            )
        _check_transition(old, "superseded")
        return old

    def _cited(self, insight_id: str, author: Author, field: str) -> Revision:
        latest = self._visible(insight_id, author)
        if latest is None or latest.status == FORGOTTEN:
            raise TailwatchError("invalid_insight", f"{field}: there is no insight {insight_id!r}")
        return latest

    def _evidence(self, command: Propose) -> list[Event]:
        names, grants, events = command.proposal["evidenceEventIds"], command.author.grants, []
        for number, event_id in enumerate(names):
            if command.causes is None:
                event = self._only_event(event_id, grants)
            else:
                event = self._cause(event_id, command.causes[number], grants)
            if event is None:
                message = f"evidenceEventIds: there is no retained event {event_id!r}"
                raise TailwatchError("invalid_insight", message)
            events.append(event)
        return events

    def _only_event(self, event_id: str, grants: Grants) -> Event | None:
        """Only what the author sees is searched, so a hidden event with the same id changes nothing."""
        found = self._log.events_named(event_id, grants)
        first = next(found, None)
        if first and any(other.resource.key() != first.resource.key() for other in found):
            message = f"evidenceEventIds: {event_id!r} is ambiguous, since several events have this id"
            raise TailwatchError("invalid_insight", f"{message}; cite one whose id is unique")
        return first

    def _cause(self, event_id: str, global_seq: int | None, grants: Grants) -> Event | None:
        if global_seq is not None:
            found = self._log.events_at([global_seq])
            return next((e for e in found if grants.allow(e.resource.workspace_id, e.resource.type)), None)
        # Without a global_seq, the event is Kessel's or the cause is from format 1. That format kept only the
        # first session event with each id, so take the oldest.
        event = None
        for event in self._log.events_named(event_id, grants):
            if event.resource.origin is KESSEL:
                break
        return event

    def _visible(self, insight_id: str, author: Author) -> Revision | None:
        history = self._history(insight_id)
        return history[-1] if history and author.grants.covers(history[-1].needs) else None

    def _history(self, insight_id: str) -> list[Revision]:
        return self._drafted.get(insight_id) or list(
            self._log.insights.history(insight_id, self._log.head.global_seq)
        )

    def _append_after(self, last: Revision, author: Author, status: str, reason: str | None) -> int:
        draft = self._draft
        insight = last.insight | {
            "revision": last.number + 1,
            "status": status,
            "reason": reason,
            "actor": author.actor,
            "globalSeq": draft.global_seq + 1,
            "createdAt": format_time(draft.wall),
        }
        revision = replace(last, insight=insight, stamp=draft.clock)
        self._drafted[last.id] = [*self._history(last.id), revision]
        draft.revise(revision, sha256(msgspec.json.encode(insight, order="sorted")).hexdigest())
        return revision.number


def _check_transition(latest: Revision, status: str) -> None:
    allowed = TRANSITIONS.get(latest.status, ())
    if status not in allowed:
        only = f"can become only {' or '.join(allowed)}" if allowed else "cannot change"
        raise TailwatchError("invalid_transition", f"the insight is {latest.status}, and {only}")


def _inherited(parents: Sequence[Revision]) -> list[tuple[str, int]]:
    """The evidence of an insight that cites no events itself: the first few events of its parents."""
    pairs = [
        pair for each in parents for pair in zip(each.insight["evidenceEventIds"], each.evidence, strict=True)
    ]
    return list(dict.fromkeys(pairs[:_INHERITED_EVIDENCE]))


def _without_text(revision: Revision) -> Revision:
    return replace(revision, insight=without_text(revision.insight), request="")
