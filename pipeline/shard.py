"""The durable subscriptions of one shard.

Most stand together at the front. One that starts in the past, or rebuilds under new grants, works its way up
from behind without holding the others back, and joins them when it gets there.
"""

from collections.abc import Iterable
from zlib import crc32

from pipeline.access import Grants
from pipeline.deliveries import Delivery
from pipeline.engine import Engine
from pipeline.entries import Definition, Subscribe, Unsubscribe
from pipeline.language.limits import Limits
from pipeline.log import Log, clock_after
from pipeline.member import Member, Progress, Stage, Unseal
from pipeline.operators.base import EventOperator
from pipeline.state import State
from pipeline.subscription import Channel, Outbox, Subscription

_POSITION = b"p"
_DEFINED_AT_ONCE = 20
"""Compiling thousands in one step would hold up all else."""
_ON_ITS_WAY = ("loading", "behind")


def shard_of(key: str, shards: int) -> int:
    return crc32(key.encode()) % shards


class Shard:
    def __init__(
        self, number: int, shards: int, log: Log, state: State, limits: Limits, unseal: Unseal | None = None
    ) -> None:
        self.members: dict[str, Member] = {}
        self._number, self._shards = number, shards
        self._log, self._state, self._limits = log, state, limits
        self._unseal = unseal
        self._outbox = Outbox(bounded=True)
        self._front = Engine(self._outbox, state.get(_POSITION) or 0, log.insights)
        self._behind: dict[int, Engine] = {}
        self._waiting: dict[Member, int] = {}
        self._next_start: int | None = None
        self._loading: dict[Member, None] = {}
        self._changed: set[Member] = set()
        # Those behind go at twice the front's pace, so that they arrive.
        self._parts = [self._step_all_behind, self._step_front, self._step_loading, self._step_all_behind]
        self._outbox.seq = self._front.position
        for member in Member.load_all(state, self._outbox):
            self.members[member.definition.key] = member
            if member.stage != "stopped" and self._compile(member):
                self._place(member, member.stage, member.progress.position)

    @property
    def position(self) -> int:
        """The earliest position that any of its subscriptions still needs."""
        loading = (member.progress.position for member in self._loading)
        return min([self._front.position, *self._behind, *loading])

    @property
    def unread(self) -> int:
        return self._log.head.seq - self._front.position

    @property
    def has_work(self) -> bool:
        """There is none while this worker's copy of the log is behind the shard's last owner's."""
        return self.unread > 0 or (self.unread == 0 and bool(self._behind or self._loading))

    @property
    def has_deliveries(self) -> bool:
        return bool(self._outbox.pending)

    @property
    def is_full(self) -> bool:
        """It makes no more progress until a checkpoint has taken its deliveries."""
        return self._outbox.is_full

    def step(self) -> None:
        """Do a bounded share of the work that there is."""
        if self.position < self._log.floor:
            self._bridge_gap()
        # They take turns to go first, since the first may fill the outbox.
        self._parts.append(self._parts.pop(0))
        for part in self._parts:
            if not self.is_full:
                part()

    def checkpoint(self) -> dict[Channel, list[Delivery]]:
        """Put every position into the state, and give up the deliveries that go with them."""
        deliveries: dict[Channel, list[Delivery]] = {}
        for channel, delivery in self._outbox.take():
            deliveries.setdefault(channel, []).append(delivery)
        self._changed.update(each for each in self._members_of(self._front.touched) if each.has_progressed)
        self._front.touched.clear()
        for member in self._changed:
            member.save_progress()
        self._changed.clear()
        self._state.put(_POSITION, self._front.position)
        return deliveries

    def _step_front(self) -> None:
        front, applied, defined = self._front, 0, 0
        entries = self._log.read(front.position)
        for at, entry in enumerate(entries):
            if self._next_start is not None and entry.stamp >= self._next_start:
                front.apply(entries[applied:at])
                if front.position < entry.seq - 1:
                    return
                applied = at
                self._begin_waiting(entry.stamp)
            if type(entry) is Subscribe:
                key, definition = entry.definition.key, entry.definition
            elif type(entry) is Unsubscribe:
                key, definition = entry.key, None
            else:
                continue
            if shard_of(key, self._shards) == self._number:
                waits = definition is not None and self._must_wait_for(definition)
                front.apply(entries[applied : at if waits else at + 1])
                if front.position < entry.seq:
                    return
                applied = at + 1
                self._define(key, definition, entry.stamp)
                if (defined := defined + 1) == _DEFINED_AT_ONCE:
                    return
        front.apply(entries[applied:])

    def _begin_waiting(self, clock: int) -> None:
        for member, time in list(self._waiting.items()):
            if time <= clock:
                self._begin(member, self._front.position)
        self._next_start = min(self._waiting.values(), default=None)

    def _must_wait_for(self, new: Definition) -> bool:
        """New grants apply at their own place in the log, so their subscription has to get there first."""
        member = self.members.get(new.key)
        if member is None or member.stage not in _ON_ITS_WAY:
            return False
        return member.definition.incarnation == new.incarnation and member.definition.grants != new.grants

    def _define(self, key: str, definition: Definition | None, clock: int) -> None:
        member = self.members.get(key)
        if member and definition and definition.incarnation == member.definition.incarnation:
            former = member.definition.grants
            member.channel.redefine(definition)
            member.save_definition()
            if former != definition.grants and member.stage != "stopped":
                self._regrant(member, former, clock)
            return
        if member:
            self._displace(member)
            self._changed.discard(member)
            self.members.pop(key).erase()
        if definition:
            self._admit(Member(definition, Progress(self._front.position), self._state, self._outbox), clock)

    def _admit(self, member: Member, clock: int) -> None:
        self.members[member.definition.key] = member
        member.save_definition()
        if not self._compile(member):
            return
        time, floor = member.start_time, self._log.floor
        if time is None:
            self._begin(member, self._log.earliest)
        elif time > clock:
            self._place(member, "waiting")
        elif member.definition.start == "now":
            self._begin(member, self._front.position)
        else:
            if floor and time < clock_after(self._log, floor):
                member.channel.notify(
                    "gap", "the start is before the oldest retained event; starting at that"
                )
            self._begin(member, self._log.position_at(time))

    def _compile(self, member: Member) -> bool:
        self._changed.add(member)
        return member.compile(self._limits, self._unseal)

    def _begin(self, member: Member, position: int) -> None:
        self._displace(member)
        progress = member.progress
        progress.began = position
        progress.watermark = member.channel.watermark = max(progress.watermark, position)
        if member.subscription.is_view:
            self._load(member, position, clock_after(self._log, position), None)
        else:
            self._place(member, "behind", position)

    def _load(self, member: Member, position: int, stamp: int, former: Grants | None) -> None:
        member.progress.stamp, member.progress.page, member.progress.former = stamp, b"", former
        member.subscription.operator.begin_rebuild()
        self._place(member, "loading", position)

    def _regrant(self, member: Member, former: Grants, clock: int) -> None:
        stage, here = member.stage, self._front.position
        self._displace(member)
        member.channel.notify(
            "grants_changed", "the principal's grants changed; what follows is under the new"
        )
        if not self._compile(member):
            return
        operator = member.subscription.operator
        if stage == "waiting":
            self._place(member, stage)
        elif not isinstance(operator, EventOperator):
            self._load(member, here, clock, former)
        elif member.subscription.program.shape == "filter":
            self._place(member, "front")
        else:
            needed = self._log.position_at(0 if operator.horizon is None else clock - operator.horizon)
            operator.begin_rebuild()
            member.progress.quiet_until = here
            self._place(member, "behind", max(needed, member.progress.began))

    def _step_loading(self) -> None:
        """One page of a snapshot, for all who are waiting for that same page. They then go to the back."""
        if not self._loading:
            return
        first = next(iter(self._loading)).progress
        position, start = first.position, first.page
        resources, following = self._log.snapshot(position, start)
        for member in list(self._loading):
            subscription, progress = member.subscription, member.progress
            if (progress.position, progress.page) != (position, start):
                continue
            del self._loading[member]
            self._outbox.seq, self._outbox.stamp = position, progress.stamp
            subscription.load(resources, progress.former, progress.stamp, last=following is None)
            progress.page, progress.former = (following, progress.former) if following else (b"", None)
            self._place(member, "loading" if following else "behind", position)

    def _step_all_behind(self) -> None:
        for position in sorted(self._behind, reverse=True):
            self._step_behind(self._behind.pop(position))

    def _step_behind(self, engine: Engine) -> None:
        members = self._members_of(engine.members)
        quiet = {member: until for member in members if (until := member.progress.quiet_until) is not None}
        goal = min([self._front.position, *quiet.values()])
        engine.apply(self._log.read(engine.position)[: goal - engine.position])
        self._outbox.seq = engine.position
        for member, until in quiet.items():
            if until == engine.position:
                member.progress.quiet_until = None
                member.subscription.operator.end_rebuild()
        self._changed.update(members)
        if engine.position == self._front.position or engine.position in self._behind:
            for member in members:
                self._place(member, "behind", engine.position)
        elif engine.members:
            self._behind[engine.position] = engine
            for member in members:
                member.progress.position = engine.position

    def _bridge_gap(self) -> None:
        """Retention has removed entries that were never read. Say so, and start again from what is left."""
        log = self._log
        front_is_lost = self._front.position < log.floor
        lost = [
            member
            for member in self.members.values()
            if (member.stage == "front" and front_is_lost)
            or (member.stage in _ON_ITS_WAY and member.progress.position < log.floor)
        ]
        for member in lost:
            self._displace(member)
            member.forget_state()
        if front_is_lost:
            self._outbox.seq = self._front.position = log.head.seq
            for key in sorted({*self.members, *log.definitions}):
                if shard_of(key, self._shards) == self._number:
                    self._define(key, log.definitions.get(key), log.head.clock)
        for member in lost:
            if self.members.get(member.definition.key) is member and member.stage != "stopped":
                member.channel.notify("gap", "retention removed events before they were read; starting again")
                if self._compile(member):
                    self._begin(member, log.floor)

    def _place(self, member: Member, stage: Stage, position: int = 0) -> None:
        progress = member.progress
        if member.subscription.stopped:
            stage = "stopped"
        elif stage == "behind" and position == self._front.position and progress.quiet_until is None:
            stage = "front"
        progress.stage, progress.position = stage, position
        self._changed.add(member)
        if stage == "waiting":
            time = self._waiting[member] = member.start_time or 0
            self._next_start = time if self._next_start is None else min(self._next_start, time)
        elif stage == "loading":
            self._loading[member] = None
        elif stage == "front":
            self._front.add(member.subscription)
        elif stage == "behind":
            self._behind.setdefault(position, Engine(self._outbox, position, self._log.insights)).add(
                member.subscription
            )

    def _displace(self, member: Member) -> None:
        self._waiting.pop(member, None)
        self._loading.pop(member, None)
        for engine in (self._front, self._behind.get(member.progress.position)):
            if engine and member.running in engine.members:
                engine.remove(member.subscription)
                if engine is not self._front and not engine.members:
                    del self._behind[engine.position]

    def _members_of(self, subscriptions: Iterable[Subscription]) -> list[Member]:
        named = [(self.members.get(found.channel.definition.key), found) for found in subscriptions]
        return [member for member, found in named if member and member.running is found]
