"""An ad-hoc subscription: one reader's own walk along the log.

Nothing of it is stored. To resume, it rebuilds its state from the log up to the cursor, on any worker.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from pipeline.access import Grants
from pipeline.cursors import FeedMark
from pipeline.deliveries import Delivery
from pipeline.engine import Engine
from pipeline.entries import Definition
from pipeline.errors import TailwatchError
from pipeline.language.program import Program
from pipeline.log import Log, clock_after, places_to_read
from pipeline.operators.base import EventOperator
from pipeline.state import State
from pipeline.subscription import Channel, Outbox, Subscription

Marked = list[tuple[Delivery, FeedMark]]


def starting_at(log: Log, position: int, incarnation: bytes) -> FeedMark:
    clock = clock_after(log, position)
    return FeedMark(incarnation, position, clock, position, clock, True, 0, 0)


def expired() -> TailwatchError:
    return TailwatchError("cursor_expired", "retention has removed events that this needs")


class Feed:
    def __init__(
        self, log: Log, state: State, prefix: bytes, program: Program, grants: Grants, mark: FeedMark
    ) -> None:
        """Raises cursor_expired if the history that it needs is gone."""
        self.watermark = log.head.seq
        self.mark = mark
        """Where to resume after all that `step` has returned."""
        self._log, self._outbox = log, Outbox()
        definition = Definition("", None, "", {}, "now", (), grants, mark.incarnation.hex())
        self._channel = Channel(definition, self._outbox, self.watermark)
        self.subscription = Subscription(self._channel, program, state, prefix)
        self._workspaces = places_to_read(program.plan.source, grants)
        self._engine = Engine(self._outbox, self._rebuild_from(), log.insights)
        self._preparing: Iterator[Marked] | None = self._prepare()

    @property
    def caught_up(self) -> bool:
        """Never once it has stopped, which would tell whether hidden entries follow the last visible."""
        at_the_end = self._preparing is None and self._engine.position >= self.watermark
        return at_the_end and not self.subscription.stopped

    @property
    def is_prepared(self) -> bool:
        return self._preparing is None

    @property
    def unread(self) -> int:
        return self._log.head.seq - self._engine.position

    @property
    def has_work(self) -> bool:
        return self._preparing is not None or self.unread > 0 or self.subscription.stopped

    def step(self) -> Marked:
        """A bounded share of the work. It stops at the watermark, so that the seam can be announced."""
        if self.subscription.stopped:
            raise self._failure
        if self._engine.position < self._log.floor:
            raise expired()
        if self._preparing is None:
            return self._advance(self._log.head.seq if self.caught_up else self.watermark)
        marked = next(self._preparing, None)
        if marked is None:
            self._preparing = None
        return marked or []

    def _rebuild_from(self) -> int:
        """The latest position from which the state at the mark can be made again."""
        log, mark, operator = self._log, self.mark, self.subscription.operator
        horizon = (
            operator.horizon if isinstance(operator, EventOperator) else self.subscription.program.hold or 0
        )
        if mark.position < log.floor:
            raise expired()
        # A pattern with no horizon still joins the events of one instant.
        if (horizon == 0 and self.subscription.program.shape != "pattern") or mark.position == mark.began:
            return mark.position
        needed = log.floor if horizon is None else log.position_at(mark.clock - horizon)
        if needed == log.floor and mark.began < log.floor:
            raise expired()
        return max(needed, mark.began)

    def _prepare(self) -> Iterator[Marked]:
        mark, subscription = self.mark, self.subscription
        # A plain view keeps nothing, and one with `for` only those who began to pass within its horizon.
        keeps_members = subscription.program.summary or subscription.program.sort_key
        waits_since_the_start = subscription.program.hold and self._engine.position == mark.began
        if subscription.is_view and (mark.in_snapshot or keeps_members or waits_since_the_start):
            yield from self._load()
        if not subscription.stopped:
            self._engine.add(subscription)
        while self._engine.position < mark.position:
            self._engine.apply(self._log.read_in(self._engine.position, mark.position, self._workspaces))
            self._take()
            yield []
        if not mark.in_snapshot:
            self._channel.seq = mark.seq_at_position
        self.mark = replace(self.mark, in_snapshot=False, seq_at_position=self._channel.seq)

    def _load(self) -> Iterator[Marked]:
        mark, position = self.mark, self._engine.position
        self.subscription.operator.begin_rebuild()
        page: bytes | None = b""
        while page is not None and not self.subscription.stopped:
            resources, page = self._log.snapshot(position, page)
            self._outbox.seq = position
            self.subscription.load(resources, None, mark.began_clock, last=page is None)
            deliveries = self._take()
            yield self._mark_each(deliveries) if mark.in_snapshot else []

    def _advance(self, goal: int) -> Marked:
        marked: Marked = []
        engine, pending = self._engine, self._outbox
        position, clock = self.mark.position, self.mark.clock
        for entry in self._log.read_in(engine.position, goal, self._workspaces):
            seq, due = self._channel.seq, self.subscription.operator.due
            engine.apply((entry,))
            if pending.pending:
                if due is None or due > entry.stamp:
                    # What the read left out changed nothing, so the cursor need not expire with it.
                    position, clock = entry.seq - 1, entry.stamp
                self._move(position, clock, seq)
                marked += self._mark_each(self._take())
                if self.subscription.stopped:
                    return marked
            position, clock = entry.seq, entry.stamp
        self._move(position, clock, self._channel.seq)
        return marked

    def _move(self, position: int, clock: int, seq: int) -> None:
        self.mark = replace(self.mark, position=position, clock=clock, seq_at_position=seq)

    def _mark_each(self, deliveries: list[Delivery]) -> Marked:
        """Leaves out those that the reader had before it resumed."""
        marked = [(each, replace(self.mark, seq=each.seq)) for each in deliveries if each.seq > self.mark.seq]
        if marked:
            self.mark = marked[-1][1]
        return marked

    def _take(self) -> list[Delivery]:
        deliveries = [delivery for _, delivery in self._outbox.take()]
        if deliveries and deliveries[-1].kind == "notice":
            self._failure = TailwatchError("resource_limit", deliveries.pop().message or "")
        return deliveries
