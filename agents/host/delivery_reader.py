"""Read one durable subscription's stored deliveries, as its principal may see them now."""

from typing import TYPE_CHECKING, NamedTuple

from pipeline.access import EVERYTHING, Grants
from pipeline.recheck import Recheck, withheld_notice
from tables.shard_store import Run

if TYPE_CHECKING:
    from agents.host.shard_runner import ShardRunner


class Readable(NamedTuple):
    seq: int
    kind: str
    delivery: bytes
    withheld_from: int | None
    """To go with `seq` into a cursor."""


def with_cursor(delivery: bytes, cursor: str) -> bytes:
    return b'%b,"cursor":"%b"}' % (delivery[:-1], cursor.encode())


def _as_notice(last_withheld: Readable) -> Readable:
    return last_withheld._replace(delivery=withheld_notice(last_withheld.delivery))


class DeliveryReader:
    def __init__(
        self,
        runner: "ShardRunner",
        incarnation: str,
        grants: Grants,
        sent: int,
        withheld_from: int | None,
        joined_late: bool = False,
    ) -> None:
        self.grants, self.sent, self.withheld_from = grants, sent, withheld_from
        self.written_at = 0
        """Of the run that it last read."""
        self._runner, self._incarnation = runner, incarnation
        self._recheck = Recheck(grants, joined_late)
        self._covered: tuple[bytes, Grants | None] = grants.digest(), None
        if withheld_from is not None:
            self._recall(withheld_from)

    def next_run(self) -> Run | None:
        """The run that holds the next delivery, or a later one if retention has removed that."""
        return self._runner.store.run_after(self._incarnation, self.sent)

    def has_shrunk_since(self, run: Run) -> bool:
        return self._made_under(run) is not None

    def must_wait(self, run: Run) -> bool:
        """Until the shard has caught up with narrower grants, and made the leaves that go with them."""
        return self.has_shrunk_since(run) and not self._runner.has_settled(
            run.key, self._incarnation, self.grants
        )

    def read(self, run: Run, last: int) -> list[Readable]:
        readable: list[Readable] = []
        withheld: Readable | None = None
        made_under, self.written_at = self._made_under(run), run.written_at
        for seq in range(max(self.sent + 1, run.first_seq), min(run.last_seq, last) + 1):
            at = seq - run.first_seq
            stored = bytes(run.deliveries[at])
            passed = self._recheck.passed(run.kinds[at], stored, run.shown[at], made_under)
            self.sent = seq
            # Forgotten as soon as it can be: under yet other grants, it would be recalled wrongly.
            self.withheld_from = (self.withheld_from or seq) if self._recheck.remembers else None
            if passed is None:
                withheld = Readable(seq, "notice", stored, self.withheld_from)
                continue
            if withheld:
                readable.append(_as_notice(withheld))
                withheld = None
            readable.append(Readable(seq, run.kinds[at], passed, self.withheld_from))
        if withheld:
            readable.append(_as_notice(withheld))
        return readable

    def _recall(self, withheld_from: int) -> None:
        """Work out again which of a view's rows this reader was not told of."""
        sent, self.sent = self.sent, withheld_from - 1
        while self.sent < sent and (run := self.next_run()) and run.first_seq <= sent:
            self.read(run, sent)
        self.sent = sent

    def _made_under(self, run: Run) -> Grants | None:
        """The run's grants, unless the present ones cover them."""
        if run.grants != self._covered[0]:
            former = self._runner.store.grants(run.grants) or EVERYTHING
            self._covered = run.grants, None if self.grants.covers(former) else former
        return self._covered[1]
