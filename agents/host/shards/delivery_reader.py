"""Read one durable subscription's stored deliveries, as its principal may see them now."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from tailwatch.agents.host.shards.runner import ShardRunner
from tailwatch.pipeline.access.grants import Grants
from tailwatch.pipeline.ad_hoc.cursors import DeliveryMark
from tailwatch.pipeline.output.deliveries import VIEW_KINDS
from tailwatch.pipeline.subscriptions.recheck import Stretch, is_visible, rewritten, withheld_notice
from tailwatch.tables.shards.runs import Run

_STATEFUL_KINDS = (*VIEW_KINDS, "ranking")


class Readable(NamedTuple):
    """A delivery as one reader may see it."""

    delivery: bytes
    mark: DeliveryMark
    """Where to resume after it."""


class DeliveryReader:
    """One reader's progress. `pipeline/subscriptions/recheck.py` explains how it keeps a view right."""

    def __init__(self, runner: ShardRunner, grants: Grants, mark: DeliveryMark) -> None:
        self.sent = mark.seq
        self._runner, self._incarnation, self._grants = runner, mark.incarnation, grants
        self._in_doubt = mark.in_doubt
        self._stretch: Stretch | None = None
        self._preparing: Iterator[None] = iter(())
        """The steps, of one run each, that must be done before the stretch can be read."""
        if mark.stretch_start is not None:
            self._resume_stretch(mark.stretch_start, mark.stretch_end)

    def next_run(self) -> Run | None:
        """The run that holds the next delivery, or a later one if retention has removed that."""
        return self._runner.run_after(self._incarnation, self.sent)

    def why_expired(self) -> str:
        """Explain to a reader why its next delivery is gone."""
        store = self._runner.store
        if not store.deliveries.is_over_budget(self._incarnation, self.sent + 1):
            return "retention has removed deliveries that this needs"
        return (
            "deliveries that this needs have expired early, because the principal has stored more "
            f"than the {store.budgets.principal:,} bytes of retention.principal_bytes; "
            "have its subscriptions deliver less"
        )

    def must_wait(self, run: Run) -> bool:
        """Whether the shard has yet to apply narrower grants, and to store the leaves that they cause."""
        if self._stretch is not None or self._made_under(run) is None:
            return False
        return not self._runner.has_settled(run.key, self._incarnation, self._grants)

    def read(self, run: Run, last: int) -> list[Readable]:
        """Read a run up to the seq `last`. A call that spends its work on looking ahead returns nothing."""
        made_under = self._made_under(run)
        if made_under is not None and self._stretch is None and run.kinds[0] in _STATEFUL_KINDS:
            self._stretch = Stretch(self.sent + 1, self._runner.stored_seq(self._incarnation))
            self._preparing = self._look_ahead(self._stretch)
        for _ in self._preparing:
            return []
        readable: list[Readable] = []
        withheld: Readable | None = None
        for seq in range(max(self.sent + 1, run.first_seq), min(run.last_seq, last) + 1):
            passed = self._passed(run, seq, made_under)
            self.sent = seq
            if self._stretch and seq >= self._stretch.end:
                self._stretch = None
            if passed is None:
                withheld = Readable(bytes(run.deliveries[seq - run.first_seq]), self._mark())
                continue
            if withheld:
                readable.append(withheld._replace(delivery=withheld_notice(withheld.delivery)))
                withheld = None
            readable.append(Readable(passed, self._mark()))
        if withheld:
            readable.append(withheld._replace(delivery=withheld_notice(withheld.delivery)))
        return readable

    def _passed(self, run: Run, seq: int, made_under: Grants | None) -> bytes | None:
        """What may be sent of a delivery, if anything."""
        at = seq - run.first_seq
        kind, stored = run.kinds[at], bytes(run.deliveries[at])
        if made_under is None and self._stretch is None and not (self._in_doubt and kind == "leave"):
            return stored
        if kind == "notice":
            return rewritten(stored, kind, self._grants)
        is_allowed = is_visible(run.shown[at], made_under, self._grants, self._runner.insights)
        if self._stretch:
            sent_as, lacks_row = self._stretch.sent_as(seq, kind, stored, is_allowed)
        else:
            sent_as, lacks_row = kind if is_allowed or kind == "leave" else None, False
        # A leave repeats the last row, so it may say only as much as this reader can see or was told.
        keeps_row = kind != "leave" or is_allowed or not (lacks_row or self._in_doubt)
        return rewritten(stored, sent_as, self._grants, keeps_row) if sent_as else None

    def _mark(self) -> DeliveryMark:
        start, end = (self._stretch.start, self._stretch.end) if self._stretch else (None, 0)
        return DeliveryMark(self._incarnation, self.sent, start, self._in_doubt, end)

    def _look_ahead(self, stretch: Stretch) -> Iterator[None]:
        for run in self._outlines(self.sent, stretch.end):
            stretch.look_ahead(run.first_seq, run.kinds, run.deliveries)
            yield

    def _resume_stretch(self, start: int, end: int) -> None:
        first = self._runner.store.deliveries.outline_after(self._incarnation, start - 1)
        if end <= self.sent or first is None or first.first_seq > start:
            self._in_doubt = True
        else:
            self._stretch = Stretch(start, end)
            self._preparing = chain(self._look_ahead(self._stretch), self._recall_withheld(start))

    def _recall_withheld(self, start: int) -> Iterator[None]:
        """Work out again which rows this reader was not told of."""
        following = start
        for run in self._outlines(start - 1, self.sent):
            self._in_doubt |= run.first_seq > following  # retention has come in between
            made_under, following = self._made_under(run), run.last_seq + 1
            if run.kinds[0] != "ranking":  # each of those is whole, whatever came before
                for seq in range(max(start, run.first_seq), min(self.sent, run.last_seq) + 1):
                    self._passed(run, seq, made_under)
            yield

    def _outlines(self, after: int, end: int) -> Iterator[Run]:
        while after < end and (run := self._runner.store.deliveries.outline_after(self._incarnation, after)):
            yield run
            after = run.last_seq

    def _made_under(self, run: Run) -> Grants | None:
        return self._runner.store.wider_grants(run.grants, self._grants)
