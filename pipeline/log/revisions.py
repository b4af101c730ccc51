"""One revision of an insight, and how each principal sees it."""

from collections.abc import Iterator, Sequence
from typing import Literal, Protocol

from msgspec import Struct

from tailwatch.pipeline.access.grants import Grants
from tailwatch.pipeline.log.entries import JsonObject

TRANSITIONS: dict[str, tuple[str, ...]] = {
    "proposed": ("confirmed", "rejected", "superseded"),
    "confirmed": ("superseded",),
    "rejected": (),
    "superseded": (),
    "resolved": (),
}
"""What a reviewer may make of each status. Only the sink that made an insight can resolve it."""
FORGOTTEN = "forgotten"
"""The status of a forgotten insight. It is not in `TRANSITIONS`, because it can follow any status."""


class Revision(Struct):
    """One version of an insight. Each change of status adds another."""

    insight: JsonObject
    """The insight as a principal who may see everything gets it."""
    stamp: int
    needs: Grants
    """The grants that a reader must have. They are fixed at proposal, so retention cannot relax them."""
    evidence: list[int]
    """The global_seq of each event in `evidenceEventIds`."""
    ancestors: list[str]
    """The ids of all the insights that it depends on, at any depth."""
    request: str
    """A hash of what was proposed, to tell a retry from another use of its idempotency key."""
    superseded_needs: Grants | None = None
    """The grants that a reader must have to learn which insight this one supersedes."""
    corrected_by: str | None = None
    """The correction that superseded it, if one did."""
    alert: str | None = None
    """If a sink made it from an alert, this names that alert from when it fired until it resolves."""

    @property
    def id(self) -> str:
        return str(self.insight["insightId"])

    @property
    def number(self) -> int:
        return int(self.insight["revision"])

    @property
    def global_seq(self) -> int:
        return int(self.insight["globalSeq"])

    @property
    def status(self) -> str:
        return str(self.insight["status"])

    def as_seen_by(self, grants: Grants) -> JsonObject | None:
        return self.masked(grants) if grants.covers(self.needs) else None

    def masked(self, grants: Grants) -> JsonObject:
        """The insight without the fields that would count hidden entries or name a hidden insight."""
        if grants.everything:
            return self.insight
        sees_the_old = self.superseded_needs is None or grants.covers(self.superseded_needs)
        return self.insight | {"globalSeq": None} | ({} if sees_the_old else {"supersedes": None})


def without_text(insight: JsonObject) -> JsonObject:
    """Return what remains of an insight once it is forgotten."""
    source = {"queryHash": insight["sourceQuery"]["queryHash"]}
    return insight | {"statement": None, "subject": None, "reason": None, "sourceQuery": source}


class InsightEvent(Struct):
    """A revision as one principal's query sees it, with the fields of `Event` that operators read."""

    global_seq: int
    stamp: int
    id: str
    time: int
    insight: JsonObject
    resource: None = None
    previous: None = None

    @property
    def cause(self) -> str:
        return self.id

    @classmethod
    def of(cls, revision: Revision, grants: Grants) -> "InsightEvent | None":
        seen = revision.as_seen_by(grants)
        return (
            None
            if seen is None
            else cls(revision.global_seq, revision.stamp, revision.id, revision.stamp, seen)
        )


class Insights(Protocol):
    """The insight stream. A worker's copy may be ahead of its replica of the log."""

    def revision(self, insight_id: str, number: int) -> Revision | None: ...

    def history(self, insight_id: str, as_of: int) -> Sequence[Revision]: ...

    def after(self, global_seq: int) -> Iterator[Revision]:
        """Yield the revisions after this global_seq, oldest first."""

    def visible_after(self, global_seq: int, grants: Grants) -> Iterator[list[Revision]]:
        """Yield the revisions that the grants may allow, oldest first, in short and possibly empty lists.

        Revisions of other workspaces, types and namespaces cost nothing. The result may include one that the
        grants cover only in part, so the caller still checks each.
        """

    def before(
        self, global_seq: int, index: Literal["log", "status", "alert"], *term: str
    ) -> Iterator[Revision]:
        """Yield the revisions before this global_seq that an index lists under the term, newest first."""
