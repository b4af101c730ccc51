"""A feed runs an ad-hoc subscription for one reader, directly on the log.

Nothing of it is stored. Each delivery comes with a `FeedMark`, from which any worker can rebuild the feed.
Starting and resuming take the same steps:

1. A window, pattern, top-N or view with `for` reads its history up to the mark quietly, to rebuild its state.
2. A view loads a snapshot at the mark, if it needs one. It delivers the rows only if the reader has not had
   them all. A query that needs the resources as they were during its history loads them before step 1.
3. The feed replays the log up to the watermark, which is where the head was when the feed was made.
4. It tails the log.

Deliveries are deterministic, so a resumed feed makes the same ones again, and drops those up to the mark's
seq. What `until` holds cannot be told from any bounded history, so such a view is rebuilt at the position
where it began, and then reads on up to the mark.
"""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from tailwatch.pipeline.access.grants import Grants
from tailwatch.pipeline.ad_hoc.cursors import FeedMark
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.basics.state import State
from tailwatch.pipeline.engine.engine import Engine
from tailwatch.pipeline.language.programs.program import Program
from tailwatch.pipeline.log.entries import Definition, Entry
from tailwatch.pipeline.log.reading import Log, clock_after
from tailwatch.pipeline.output.deliveries import Delivery
from tailwatch.pipeline.subscriptions.allowance import STEP_SECONDS, Stopwatch
from tailwatch.pipeline.subscriptions.snapshots import clock_before, with_times
from tailwatch.pipeline.subscriptions.subscription import Channel, DeliveryBuffer, Subscription
from tailwatch.pipeline.subscriptions.warm_up import History, bounds_at, clock_at, history_for

Marked = list[tuple[Delivery, FeedMark]]


def starting_at(
    log: Log, program: Program, position: int, incarnation: bytes, time: int | None = None
) -> FeedMark:
    """The mark of a new feed. `time` is the requested start; no entry after `position` is earlier."""
    clock = clock_at(log, position) if time is None else time - 1
    began = min(position, log.earliest) if program.has_timers else position
    start = position if program.needs_all_history else None
    since = clock if time is None or start is not None else time
    return FeedMark(incarnation, began, clock_after(log, began), position, clock, True, 0, 0, since, start)


def expired() -> TailwatchError:
    return TailwatchError("cursor_expired", "retention has removed events that this needs")


class Feed:
    """One reader's ad-hoc subscription. The caller calls `step` while `has_work` is true."""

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
        """Raise `cursor_expired` if retention has removed history that the mark needs."""
        self.watermark = log.head.global_seq
        self.mark = mark
        """Where to resume after everything that `step` has returned."""
        self._log, self._buffer = log, DeliveryBuffer(stopwatch)
        definition = Definition("", None, "", {}, "now", (), grants, mark.incarnation.hex())
        self._channel = Channel(definition, self._buffer, self.watermark)
        self.subscription = Subscription(self._channel, program, state, prefix)
        self.subscription.began = mark.began
        self._position, self._clock = mark.position, mark.clock
        """Where its state is rebuilt."""
        if mark.start is not None and mark.since is not None:
            self._position, self._clock = mark.start, mark.since
        self._history = self._history_needed()
        self._has_bounds = False
        self._is_in_mid_entry = False
        self._engine = Engine(self._buffer, self._history.position, log.insights)
        self._preparing: Iterator[Marked] | None = self._prepare()

    @property
    def caught_up(self) -> bool:
        """Whether the replay is over.

        A stopped feed never catches up, because that would reveal whether hidden entries follow.
        """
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
        """Do a bounded amount of work. A step ends at the watermark, so the caller can announce it."""
        if self.subscription.stopped:
            raise self._failure
        if self._engine.position < self._log.floor:
            raise expired()
        self._buffer.begin_step(STEP_SECONDS)
        if self._preparing is None:
            if not self._has_bounds:
                self._set_bounds()
                self._engine.schedule(self.subscription)
            goal = self._log.head.global_seq if self.caught_up else self.watermark
            position, workspaces = self._engine.position, self.subscription.workspaces
            with self._buffer.reading(self._log.read_in, position, goal, workspaces) as entries:
                return self._advance(entries)
        marked = next(self._preparing, None)
        if marked is None:
            self._preparing = None
        return marked or []

    def take_over(self, watermark: int) -> None:
        """Use the watermark of a closed feed that this one replaces, so the replay ends at the same entry."""
        self.watermark = self._channel.watermark = watermark

    def close(self) -> None:
        """Free the memory now. The parts refer to each other, so the garbage collector would be too late."""
        for part in (self.subscription.operator, self.subscription, self._buffer, self):
            vars(part).clear()

    def _history_needed(self) -> History:
        """Find the latest position from which the state at the mark can be rebuilt."""
        log, mark, horizon = self._log, self.mark, self.subscription.operator.horizon
        if horizon is None:
            is_top_n = self.subscription.program.shape == "top-n"
            history = History(mark.began if is_top_n else self._position, None)
        else:
            history = history_for(log, horizon, self._position, self._clock, mark.began, mark.began_clock)
            # Retention has moved on since the subscription began, and may have taken some of that history.
            if mark.began < log.floor == history.position:
                raise expired()
        if history.position < log.floor:
            raise expired()
        return history

    def _set_bounds(self) -> None:
        """Tell the operator when the subscription began.

        This is repeated until the log's clock has started, which a hidden entry may cause.
        """
        since = self.mark.began_clock if self.mark.since is None else self.mark.since
        self._has_bounds = self._log.head.clock > 0
        self.subscription.operator.set_bounds(bounds_at(self._log, since, self._history.reach))

    def _prepare(self) -> Iterator[Marked]:
        mark, subscription, engine = self.mark, self.subscription, self._engine
        program, reach = subscription.program, self._history.reach
        horizon = subscription.operator.horizon
        has_history = horizon is not None or program.shape == "top-n"
        if has_history:
            subscription.operator.begin_quiet()
            self._set_bounds()
        if program.loads_first:
            yield from self._load(clock_before(self._log, self._history, self._clock, horizon))
        if has_history and not subscription.stopped:
            yield from self._read_up_to(self._position)
            if not subscription.stopped:
                subscription.end_quiet(self._clock)
                self._take()
        # A resumed view needs a snapshot only if it keeps state about all its members. A view with `for`
        # keeps only the waiting ones, and its history has those unless retention has cut it short.
        keeps_members = program.summary or program.sort_key
        if program.loads_first:
            if has_history and subscription.is_view:
                yield from self._load_from(None, self._clock)
        elif subscription.is_view and (mark.in_snapshot or keeps_members or reach is not None):
            yield from self._load(mark.clock - (program.hold or 0) if reach is None else reach)
        yield from self._read_up_to(mark.position)
        if not subscription.stopped:
            engine.add(subscription)
        if not mark.in_snapshot:
            self._channel.seq = mark.seq_at_position
        self.mark = replace(self.mark, in_snapshot=False, seq_at_position=self._channel.seq)

    def _read_up_to(self, position: int) -> Iterator[Marked]:
        """Read the log only for its effect on the state."""
        subscription, engine = self.subscription, self._engine
        if subscription.stopped or engine.position >= position:
            return
        engine.add(subscription)
        while engine.position < position:
            engine.apply_next(self._log, position, subscription.workspaces)
            self._take()
            yield []
        if not subscription.stopped:
            engine.remove(subscription)

    def _load(self, since: int) -> Iterator[Marked]:
        self.subscription.begin_load(since)
        return self._load_from(b"", since)

    def _load_from(self, page: bytes | None, since: int) -> Iterator[Marked]:
        """Load the snapshot at the engine's position. With no page, only deliver what the view holds."""
        mark, position, is_loaded = self.mark, self._engine.position, False
        while not (is_loaded or self.subscription.stopped):
            self._buffer.global_seq = mark.position
            if page is not None:
                page = self._load_page(position, page, since)
            is_loaded = page is None and self.subscription.end_load()
            deliveries = self._take()
            yield self._mark_each(deliveries) if mark.in_snapshot else []

    def _load_page(self, position: int, start: bytes, since: int) -> bytes | None:
        """Load what the step has time for, and return where to go on."""
        log, subscription = self._log, self.subscription
        with self._buffer.reading(log.snapshot, position, start, subscription.grants) as (found, following):
            resources = with_times(log, position, found) if subscription.program.has_ages else found
            return subscription.load(resources, None, since, self.mark.clock) or following

    def _advance(self, entries: Iterable[Entry]) -> Marked:
        """Apply the next entries, and mark their deliveries.

        A mark is the position before an entry, with the seq of a delivery that the entry made. So the
        position stays the same while one entry takes several steps.
        """
        marked: Marked = []
        engine, buffer, room = self._engine, self._buffer, self._buffer.room
        position, clock = self.mark.position, self.mark.clock
        for entry in entries:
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
                        # The entries that the read skipped changed nothing. Move the mark past them, so that
                        # the cursor does not expire with them.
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
        """Give each delivery its mark, and drop those that the reader had before it resumed."""
        marked = [(each, replace(self.mark, seq=each.seq)) for each in deliveries if each.seq > self.mark.seq]
        if marked:
            self.mark = marked[-1][1]
        return marked

    def _take(self) -> list[Delivery]:
        deliveries = [delivery for _, delivery in self._buffer.take()]
        if deliveries and deliveries[-1].kind == "notice":
            self._failure = TailwatchError("resource_limit", deliveries.pop().message or "")
        return deliveries
