"""An ad-hoc subscription: one reader's own walk along the log.

Nothing of it is stored. To resume, it rebuilds its state from the log up to the cursor, on any worker.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from tailwatch.pipeline.access.grants import Grants
from tailwatch.pipeline.ad_hoc.cursors import FeedMark
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.basics.state import State
from tailwatch.pipeline.engine.engine import Engine
from tailwatch.pipeline.language.programs.program import Program
from tailwatch.pipeline.log.entries import Definition
from tailwatch.pipeline.log.reading import Log, clock_after, places_to_read
from tailwatch.pipeline.output.deliveries import Delivery
from tailwatch.pipeline.subscriptions.allowance import STEP_SECONDS, Stopwatch
from tailwatch.pipeline.subscriptions.subscription import Channel, DeliveryBuffer, Subscription
from tailwatch.pipeline.subscriptions.warm_up import History, begins_at, clock_at, history_for

Marked = list[tuple[Delivery, FeedMark]]


def starting_at(
    log: Log, program: Program, position: int, incarnation: bytes, time: int | None = None
) -> FeedMark:
    """`time` is the start that was asked for. The first entry after the position is stamped no earlier."""
    clock = clock_at(log, position) if time is None else time - 1
    began = min(position, log.earliest) if program.has_timers else position
    since = clock if time is None else time
    return FeedMark(incarnation, began, clock_after(log, began), position, clock, True, 0, 0, since)


def expired() -> TailwatchError:
    return TailwatchError("cursor_expired", "retention has removed events that this needs")


class Feed:
    def __init__(
        self,
        log: Log,
        state: State,
        prefix: bytes,
        program: Program,
        grants: Grants,
        mark: FeedMark,
        stopwatch: Stopwatch = float,
    ) -> None:
        """Raises cursor_expired if the history that it needs is gone."""
        self.watermark = log.head.global_seq
        self.mark = mark
        """Where to resume after all that `step` has returned."""
        self._log, self._buffer = log, DeliveryBuffer(stopwatch)
        definition = Definition("", None, "", {}, "now", (), grants, mark.incarnation.hex())
        self._channel = Channel(definition, self._buffer, self.watermark)
        self.subscription = Subscription(self._channel, program, state, prefix)
        self._workspaces = places_to_read(program.plan.source, grants)
        self.subscription.began = mark.began
        self._history = self._history_needed()
        self._has_bounds = False
        self._is_in_mid_entry = False
        self._engine = Engine(self._buffer, self._history.position, log.insights)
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
        return self._log.head.global_seq - self._engine.position

    @property
    def has_work(self) -> bool:
        return self._preparing is not None or self.unread > 0 or self.subscription.stopped

    def step(self) -> Marked:
        """A bounded share of the work. It stops at the watermark, so that the seam can be announced."""
        if self.subscription.stopped:
            raise self._failure
        if self._engine.position < self._log.floor:
            raise expired()
        self._buffer.begin_step(STEP_SECONDS)
        if self._preparing is None:
            if not self._has_bounds:
                self._set_bounds()
                self._engine.schedule(self.subscription)
            return self._advance(self._log.head.global_seq if self.caught_up else self.watermark)
        marked = next(self._preparing, None)
        if marked is None:
            self._preparing = None
        return marked or []

    def take_over(self, watermark: int) -> None:
        """Go on for a feed that was closed, so that the replay ends where that one's would have."""
        self.watermark = self._channel.watermark = watermark

    def close(self) -> None:
        """Free its memory now. Its parts refer to each other, so Python's collector would come too late."""
        for part in (self.subscription.operator, self.subscription, self._buffer, self):
            vars(part).clear()

    def _history_needed(self) -> History:
        """From the latest position at which the state at the mark can be made again."""
        log, mark, horizon = self._log, self.mark, self.subscription.operator.horizon
        if horizon is None:
            is_top_n = self.subscription.program.shape == "top-n"
            history = History(mark.began if is_top_n else mark.position, None)
        else:
            history = history_for(log, horizon, mark.position, mark.clock, mark.began, mark.began_clock)
            # Retention has moved on since the subscription began, and may have taken some of that history.
            if mark.began < log.floor == history.position:
                raise expired()
        if history.position < log.floor:
            raise expired()
        return history

    def _set_bounds(self) -> None:
        """A feed does not read hidden entries, so it cannot see for itself when the log's clock starts."""
        since = self.mark.began_clock if self.mark.since is None else self.mark.since
        self._has_bounds = self._log.head.clock > 0
        if self.subscription.program.windowing:
            self.subscription.operator.set_bounds(begins_at(self._log, since), self._history.reach)

    def _prepare(self) -> Iterator[Marked]:
        mark, subscription, engine = self.mark, self.subscription, self._engine
        program, reach = subscription.program, self._history.reach
        if program.has_timers or program.shape == "top-n":
            yield from self._read_quietly()
        # A plain view keeps nothing, and one with `for` only those who began to pass within its horizon.
        keeps_members = program.summary or program.sort_key
        if subscription.is_view and (mark.in_snapshot or keeps_members or reach is not None):
            yield from self._load(mark.clock - (program.hold or 0) if reach is None else reach)
        if not subscription.stopped:
            engine.add(subscription)
        if not mark.in_snapshot:
            self._channel.seq = mark.seq_at_position
        self.mark = replace(self.mark, in_snapshot=False, seq_at_position=self._channel.seq)

    def _read_quietly(self) -> Iterator[Marked]:
        mark, subscription, engine = self.mark, self.subscription, self._engine
        subscription.operator.begin_quiet()
        self._set_bounds()
        engine.add(subscription)
        while engine.position < mark.position:
            engine.apply(self._log.read_in(engine.position, mark.position, self._workspaces))
            self._take()
            yield []
        if not subscription.stopped:
            engine.remove(subscription)
            subscription.end_quiet(mark.clock)
            self._take()

    def _load(self, since: int) -> Iterator[Marked]:
        mark = self.mark
        self.subscription.begin_load()
        page: bytes | None = b""
        is_loaded = False
        while not (is_loaded or self.subscription.stopped):
            self._buffer.global_seq = mark.position
            if page is not None:
                resources, following = self._log.snapshot(mark.position, page, self.subscription.grants)
                page = self.subscription.load(resources, None, since, mark.clock) or following
                del resources  # else each feed that waits for its next step would hold a page
            is_loaded = page is None and self.subscription.end_load()
            deliveries = self._take()
            yield self._mark_each(deliveries) if mark.in_snapshot else []

    def _advance(self, goal: int) -> Marked:
        """A mark is the place before an entry, and how many deliveries have been made since.

        So it stays where it is while one entry takes several steps.
        """
        marked: Marked = []
        engine, buffer, room = self._engine, self._buffer, self._buffer.room
        position, clock = self.mark.position, self.mark.clock
        for entry in self._log.read_in(engine.position, goal, self._workspaces):
            seq, due = self._channel.seq, self.subscription.operator.due
            buffer.room = room  # taking the deliveries has reset it, but they are still held
            engine.apply((entry,))
            was_in_mid_entry, self._is_in_mid_entry = (
                self._is_in_mid_entry,
                engine.position < entry.global_seq,
            )
            room = buffer.room
            if buffer.pending or self._is_in_mid_entry:
                if not was_in_mid_entry:
                    if due is None or due > entry.stamp:
                        # What the read left out changed nothing, so the cursor need not expire with it.
                        position, clock = entry.global_seq - 1, entry.stamp
                    self._move(position, clock, seq)
                marked += self._mark_each(self._take())
                if self.subscription.stopped or self._is_in_mid_entry:
                    return marked
            position, clock = entry.global_seq, max(clock, entry.stamp)
            if room <= 0 or buffer.must_pause():
                break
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
        deliveries = [delivery for _, delivery in self._buffer.take()]
        if deliveries and deliveries[-1].kind == "notice":
            self._failure = TailwatchError("resource_limit", deliveries.pop().message or "")
        return deliveries
