"""The durable subscriptions of one shard.

A shard reads the log in order. Most of its subscriptions stand together at its *front*, in one engine, and
get each entry as it comes. The front never waits for anyone. All other work is in a backlog for each
principal, and the host decides whose turn it is. Deliveries are the same however the work is shared out.

Each subscription is in one of six stages, and `_place` moves it between them:

    compiling  its query is long, and the host is compiling it in a thread
    waiting    its start lies ahead of the log's clock
    loading    it is a view or has lookups, and is being shown a snapshot, a page at a time
    behind     it is catching up with the front. For part of the way it may be *quiet*: it then reads history
               only to build its state, and delivers nothing
    front      it has caught up
    stopped    it has passed a limit, its query is no longer allowed, or the host's supervisor objects to it

A new subscription goes through them in this order, and skips those that do not apply:

    compiling -> waiting -> behind (quiet) -> loading -> behind -> front

One that needs the resources as they were during its history loads its snapshot before it reads that. A view
then comes back to `loading` to announce its rows, and once more if it inherits from the view that it
replaces.

A change of grants sends it through the last four again. One that takes too much of the front's time is
evicted, and is behind until it has caught up. An edit or a change of grants applies at its own place in the
log, so a subscription that is behind keeps it as a pending change until it gets there.

The host calls `step_front` and `step_behind`, which each work for a few milliseconds, and then `checkpoint`.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from zlib import crc32

from tailwatch.pipeline.access.grants import Grants, union
from tailwatch.pipeline.basics.ordering import prefix_end
from tailwatch.pipeline.basics.state import State, space_in, walk
from tailwatch.pipeline.engine.engine import Engine
from tailwatch.pipeline.language.syntax.limits import Limits
from tailwatch.pipeline.log.entries import Definition, Resource, Subscribe, Unsubscribe
from tailwatch.pipeline.log.reading import Log, clock_after
from tailwatch.pipeline.operators.top_n import TopN
from tailwatch.pipeline.output.deliveries import Delivery
from tailwatch.pipeline.shards.backlog import Backlog, Trailing
from tailwatch.pipeline.shards.member import ON_ITS_WAY, Change, Member, Progress, Stage, Unseal
from tailwatch.pipeline.subscriptions.allowance import Allowance, Stopwatch
from tailwatch.pipeline.subscriptions.inheritance import inherit_page, may_inherit
from tailwatch.pipeline.subscriptions.snapshots import clock_before, with_times
from tailwatch.pipeline.subscriptions.subscription import Channel, DeliveryBuffer, Subscription
from tailwatch.pipeline.subscriptions.supervisor import Step, Supervisor
from tailwatch.pipeline.subscriptions.warm_up import History, bounds_at, clock_at, history_for

Principal = str | None

POSITION, LEFTOVERS = b"p", b"x"
_DEFINING = frozenset([Subscribe, Unsubscribe])
_DEFINED_AT_ONCE = 20
"""The most definitions to take in one step, since compiling thousands would hold up all else."""


def shard_of(key: str, shards: int) -> int:
    return crc32(key.encode()) % shards


class Shard:
    """Runs the durable subscriptions whose keys hash to one number."""

    def __init__(
        self,
        number: int,
        shards: int,
        log: Log,
        state: State,
        limits: Limits,
        unseal: Unseal | None = None,
        stopwatch: Stopwatch = float,
        allowances: defaultdict[Principal, Allowance] | None = None,
        supervisor: Supervisor | None = None,
    ) -> None:
        """The shards of one process share their `allowances`."""
        self.members: dict[str, Member] = {}
        self.redefined: list[tuple[Definition, Definition | None]] = []
        """Each definition that was replaced or deleted, with its successor. The host empties this list."""
        self.compiles_slowly: Callable[[Definition], bool] = lambda _: False
        self.compiling: dict[Member, None] = {}
        """The subscriptions that compile slowly. Each waits until the host calls `start_compiled`."""
        self.last_entry: int | None = None
        """If it is set, the front goes no further than this entry, which the log must have."""
        self.buffer = DeliveryBuffer(stopwatch)
        self._supervisor = self.buffer.supervisor = supervisor or Supervisor()
        self._obeyed = self._supervisor.version
        self._number, self._shards = number, shards
        self._log, self._state, self._limits = log, state, limits
        self._unseal = unseal
        self._allowances = defaultdict(lambda: Allowance(stopwatch)) if allowances is None else allowances
        self._front = Engine(self.buffer, state.get(POSITION) or 0, log.insights, self._take_evicted)
        self._front.is_front = True
        self._backlogs: defaultdict[Principal, Backlog] = defaultdict(Backlog)
        self._waiting: dict[Member, int] = {}
        self._next_start: int | None = None
        self._changed: set[Member] = set()
        self.is_defining = False
        """Whether the front is in the middle of many definitions. The backlogs wait until it is through."""
        self.buffer.global_seq = self._front.position
        for member in Member.load_all(state, self.buffer):
            self.members[member.definition.key] = member
            if member.stage == "compiling":
                self.compiling[member] = None
            elif member.stage != "stopped" and self._compile(member):
                self._place(member, member.stage, member.progress.position)
        for key, (principal,) in walk(state, LEFTOVERS, prefix_end(LEFTOVERS)):
            self._backlogs[principal].leftovers.append((space_in(state, key[1:], 0), b""))
        for member in list(self.members.values()):
            if member.progress.changes:  # new limits may just have stopped it
                self._go_on_if_idle(member.definition.key)

    @property
    def position(self) -> int:
        """The earliest position that any of its subscriptions still needs."""
        behind = (at for backlog in self._backlogs.values() for at in backlog.positions())
        return min([self.front, *behind, *(member.progress.position for member in self.compiling)])

    @property
    def front(self) -> int:
        """The last entry that the subscriptions at the front have been given."""
        return self._front.position

    @property
    def unread(self) -> int:
        return (self._log.head.global_seq if self.last_entry is None else self.last_entry) - self.front

    @property
    def principals_behind(self) -> Collection[Principal]:
        """Who has a backlog to work on. Nobody has until this worker's replica has reached the front."""
        return self._backlogs.keys() if self.unread >= 0 else ()

    @property
    def has_work(self) -> bool:
        return self.unread > 0 or bool(self.principals_behind or self.compiling)

    @property
    def has_deliveries(self) -> bool:
        return bool(self.buffer.pending)

    @property
    def is_full(self) -> bool:
        """Whether the shard must wait for a checkpoint to take its deliveries."""
        return self.buffer.is_full

    def step_front(self, ends_at: float, is_metered: bool) -> None:
        """Work until about `ends_at`. If `is_metered`, principals keep to their allowances."""
        self.buffer.ends_at, self._front.is_metered = ends_at, is_metered
        self._obey_supervisor()
        if self.front < self._log.floor:
            self._bridge_gap()
        front, applied, defined = self._front, 0, 0
        entries, self.is_defining = self._log.read(front.position), False
        if self.last_entry is not None:
            entries = entries[: max(self.unread, 0)]
        is_plain = self._next_start is None and _DEFINING.isdisjoint(map(type, entries))
        for at, entry in enumerate(() if is_plain else entries):
            if self._next_start is not None and entry.stamp >= self._next_start:
                front.apply(entries[applied:at])
                if front.position < entry.global_seq - 1:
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
                front.apply(entries[applied : at + 1])
                if front.position < entry.global_seq:
                    return
                applied = at + 1
                self._take_definition(key, definition, entry.stamp)
                if (defined := defined + 1) == _DEFINED_AT_ONCE or self.buffer.must_pause():
                    self.is_defining = self.unread > 0
                    return
        front.apply(entries[applied:])

    def step_behind(self, principal: Principal, ends_at: float) -> bool:
        """Do one of the jobs in a principal's backlog, until about `ends_at`.

        Return False if the backlog is waiting for the front to take in more definitions.
        """
        self.buffer.ends_at, backlog = ends_at, self._backlogs[principal]
        self._obey_supervisor()
        if min(backlog.positions(), default=self._log.floor) < self._log.floor:
            self._bridge_gap()
        elif backlog.leftovers and (backlog.turn % 4 == 3 or not (backlog.loading or backlog.trailing)):
            self._delete_leftovers(backlog)
        elif self.is_defining:  # wait, so that subscriptions made together read their history together
            pass
        elif backlog.loading and (backlog.turn % 2 or not backlog.trailing):
            self._step_loading(backlog)
        elif backlog.trailing:
            self._step_trailing(backlog, backlog.trailing.pop(next(iter(backlog.trailing))))
        backlog.turn += 1
        if not backlog:
            del self._backlogs[principal]
        return not self.is_defining

    def start_compiled(self, member: Member) -> None:
        """Start a subscription at its definition's place in the log, as if compiling had taken no time."""
        if member in self.compiling and member.progress.position < self._log.floor:
            self._bridge_gap()
        if member in self.compiling:
            del self.compiling[member]
            here, clock = self.buffer.global_seq, self.buffer.stamp = (
                member.progress.position,
                member.progress.clock,
            )
            member.progress.clock = 0
            self._start(member, here, clock)
            self._go_on_if_idle(member.definition.key)

    def checkpoint(self) -> dict[Channel, list[Delivery]]:
        """Put every position into the state, and return the deliveries that must be stored with them."""
        deliveries: dict[Channel, list[Delivery]] = {}
        for channel, delivery in self.buffer.take():
            deliveries.setdefault(channel, []).append(delivery)
        touched = self._members_of(self._front.touched)
        self._changed.update(each for each in touched if each.stage == "stopped" or each.has_progressed)
        self._front.touched.clear()
        for member in self._changed:
            if member.running and member.running.stopped:
                member.drop_state()
            self._note_leftovers(member)
            member.save_progress()
        self._changed.clear()
        self._state.put(POSITION, self.front)
        return deliveries

    # Definitions.

    def _take_definition(self, key: str, definition: Definition | None, clock: int) -> None:
        member = self.members.get(key)
        if member and definition and self._must_get_here_first(member, definition):
            member.progress.changes.append(Change(self.front, clock, definition))
            self._changed.add(member)
        else:
            if member:
                member.progress.changes = []
            self._define(key, definition, self.front, clock)

    def _must_get_here_first(self, member: Member, new: Definition) -> bool:
        """Whether a new definition must wait until the subscription has reached the front's position.

        New grants and edits apply at their own place in the log. But an edit of a subscription that starts in
        the past need not wait, since the new incarnation does not go on from the old, unless it inherits.
        """
        if member.stage not in ON_ITS_WAY:
            return False
        changes = member.progress.changes
        old = changes[-1].definition if changes else member.definition
        if old.incarnation == new.incarnation:
            return bool(changes) or old.grants != new.grants
        return old.start == "now" or may_inherit(new)

    def _define(self, key: str, definition: Definition | None, here: int, clock: int) -> None:
        """Make, change or delete a subscription, with effect after the entry at `here`."""
        member, self.buffer.global_seq, self.buffer.stamp = self.members.get(key), here, clock
        if member and member.definition != definition:
            self.redefined.append((member.definition, definition))
        if member and definition and definition.incarnation == member.definition.incarnation:
            former = member.definition.grants
            member.channel.redefine(definition)
            member.save_definition()
            if former != definition.grants and member.stage != "stopped":
                self._regrant(member, former, here, clock)
            return
        legacy = None
        if member:
            self._displace(member)
            if definition and definition.lineage == member.definition.lineage and may_inherit(definition):
                legacy = member.bequeath(here, clock)
            self._changed.discard(member)
            self.members.pop(key).erase()
            self._note_leftovers(member)
        if definition:
            progress = Progress(here, changes=member.progress.changes if member else [], legacy=legacy)
            self._admit(Member(definition, progress, self._state, self.buffer), here, clock)

    def _make_next_change(self, member: Member) -> None:
        self._changed.add(member)
        change = member.progress.changes.pop(0)
        self._define(member.definition.key, change.definition, change.position, change.clock)

    def _go_on_if_idle(self, key: str) -> None:
        """Apply the pending changes of a stopped or waiting subscription, which has no entries to read."""
        while (member := self.members[key]).stage in ("stopped", "waiting"):
            changes, start = member.progress.changes, self._waiting.get(member)
            is_due = start is not None and not (changes and changes[0].clock < start)
            if start is not None and is_due and (position := self._log.position_at(start)) < self.front:
                self._begin(member, position, start - 1)
            elif changes:
                self._make_next_change(member)
            else:
                return

    def _admit(self, member: Member, here: int, clock: int) -> None:
        self.members[member.definition.key] = member
        member.save_definition()
        if self.compiles_slowly(member.definition):
            progress, self.compiling[member] = member.progress, None
            progress.stage, progress.position, progress.clock = "compiling", here, clock
            self._changed.add(member)
        else:
            self._start(member, here, clock)

    def _start(self, member: Member, here: int, clock: int) -> None:
        if not self._compile(member):
            return
        log, time = self._log, member.start_time
        if time is None:
            self._begin(member, log.earliest, clock_at(log, log.earliest))
        elif time > clock:
            member.drop_legacy()
            self._place(member, "waiting")
        elif member.definition.start == "now":
            self._begin(member, here, clock)
        else:
            if log.floor and time < clock_after(log, log.floor):
                member.channel.notify(
                    "gap", "the start is before the oldest retained event; starting at that"
                )
            self._begin(member, log.position_at(time), time - 1)

    def _compile(self, member: Member) -> bool:
        self._changed.add(member)
        supervisor, definition, is_running = self._supervisor, member.definition, False
        if not (objection := supervisor.objection(definition)):
            supervisor.enter(definition, "compiling", 0)
            try:
                is_running = member.compile(self._limits, self._unseal)
            except Exception as error:
                objection = supervisor.contain(definition, error)
            supervisor.leave()
        if objection:
            member.stop(objection.code, objection.message)
        elif is_running:
            member.subscription.allowance = self._allowances[definition.principal]
        return is_running

    def _obey_supervisor(self) -> None:
        """Stop the subscriptions that the supervisor objects to, whatever their stage."""
        if self._obeyed == self._supervisor.version:
            return
        self._obeyed = self._supervisor.version
        for key, member in list(self.members.items()):
            if member.stage != "stopped" and (objection := self._supervisor.objection(member.definition)):
                self.buffer.global_seq, self.buffer.stamp = self.front, self._log.head.clock
                self._displace(member)
                self._changed.add(member)
                member.stop(objection.code, objection.message)
                self._go_on_if_idle(key)

    @contextmanager
    def _running(self, member: Member, step: Step) -> Iterator[None]:
        """Wrap a call to a subscription that is in no engine. An exception stops that subscription."""
        self._supervisor.enter(member.definition, step, self.buffer.global_seq)
        try:
            yield
        except Exception as error:
            member.subscription.fail(error)
        self._supervisor.leave()

    def _regrant(self, member: Member, former: Grants, here: int, clock: int) -> None:
        stage = member.stage
        self._displace(member)
        member.channel.notify(
            "grants_changed", "the principal's grants changed; what follows is under the new"
        )
        if not self._compile(member):
            return
        if stage == "waiting":
            self._place(member, stage)
        elif member.subscription.is_view or member.subscription.program.shape == "filter":
            self._load(member, here, clock, former)
        else:
            began, floor = member.progress.began, self._log.floor
            history = self._history_of(member, here, clock) or History(
                max(began, floor), clock_after(self._log, floor) if began < floor else None
            )
            if history.reach is not None and member.definition.grants.covers(former):
                self._load(
                    member, here, clock, former
                )  # its state knows more than the log could give it again
                return
            old = member.subscription.operator
            member.drop_state()
            if not self._compile(member):
                return
            if isinstance(old, TopN) and isinstance(new := member.subscription.operator, TopN):
                new.ranking.take_over(old.ranking)
            self._read_quietly(member, history, here, clock)

    # Starting.

    def _begin_waiting(self, clock: int) -> None:
        for member, time in list(self._waiting.items()):
            if time <= clock:
                self._begin(member, self.front, time - 1)
        self._next_start = min(self._waiting.values(), default=None)

    def _begin(self, member: Member, position: int, clock: int) -> None:
        """Start a subscription, to deliver what follows this position or falls due after this clock."""
        self._displace(member)
        progress, subscription = member.progress, member.subscription
        progress.began = subscription.began = position
        progress.watermark = member.channel.watermark = max(progress.watermark, position)
        if progress.legacy and progress.legacy.position < position:
            progress.legacy.position, progress.legacy.clock = position, clock
        if history := self._history_of(member, position, clock):
            self._read_quietly(member, history, position, clock)
        else:
            self._load(member, position, clock, None)

    def _history_of(self, member: Member, position: int, clock: int) -> History | None:
        log, horizon = self._log, member.subscription.operator.horizon
        if horizon is None:
            return None
        oldest = min(position, log.earliest)
        return history_for(log, horizon, position, clock, oldest, clock_after(log, oldest) if oldest else 0)

    def _read_quietly(self, member: Member, history: History, position: int, clock: int) -> None:
        progress, operator = member.progress, member.subscription.operator
        with self._running(member, "starting"):
            operator.begin_quiet()
            operator.set_bounds(bounds_at(self._log, member.start_time or 0, history.reach))
        progress.quiet_until, progress.clock = position, clock
        progress.stamp = clock - (operator.horizon or 0) if history.reach is None else history.reach
        if member.subscription.program.loads_first:
            self._load(
                member, history.position, clock_before(self._log, history, clock, operator.horizon), None
            )
        elif history.position < position or member.subscription.stopped:
            self._place(member, "behind", history.position)
        else:
            self._end_quiet(member, position)

    def _end_quiet(self, member: Member, position: int) -> None:
        progress = member.progress
        progress.quiet_until = None
        self.buffer.global_seq, self.buffer.stamp = position, progress.clock
        with self._running(member, "starting"):
            member.subscription.end_quiet(progress.clock)
        if not member.subscription.is_view or member.subscription.stopped:
            self._place(member, "behind", position)
        elif member.subscription.program.loads_first:
            progress.page = None
            self._place(member, "loading", position)
        else:
            self._load(member, position, progress.stamp, None)

    def _load(self, member: Member, position: int, stamp: int, former: Grants | None) -> None:
        """Have the subscription load a snapshot, if it needs one, and go on from there."""
        if not (member.subscription.is_view or member.subscription.lookups):
            self._place(member, "behind", position)
            return
        member.progress.stamp, member.progress.page, member.progress.former = stamp, b"", former
        with self._running(member, "starting"):
            member.subscription.begin_load(stamp, former)
        self._place(member, "loading", position)

    # The backlog.

    def _step_loading(self, backlog: Backlog) -> None:
        """Show one page of a snapshot to all the views that need it next, and move them to the back."""
        first = next(iter(backlog.loading))
        if first.is_inheriting:
            del backlog.loading[first]
            self._step_inheriting(first)
            return
        position, start = first.progress.position, first.progress.page
        sharing = [
            each
            for each in backlog.loading
            if (each.progress.position, each.progress.page) == (position, start) and not each.is_inheriting
        ]
        needed = {
            each.digest(): each
            for member in sharing
            for each in (member.definition.grants, member.progress.former)
            if each
        }
        grants = union(needed.values()) if len(needed) > 1 else next(iter(needed.values()))
        if start is None:  # they have had the last page, and have yet to finish
            self._show_page(sharing, position, (), None)
        else:
            with self.buffer.reading(self._log.snapshot, position, start, grants) as (resources, following):
                self._show_page(sharing, position, resources, following)

    def _show_page(
        self, members: list[Member], position: int, resources: Sequence[Resource], following: bytes | None
    ) -> None:
        for member in members:
            subscription, progress = member.subscription, member.progress
            del self._backlogs[member.definition.principal].loading[member]
            self.buffer.global_seq, self.buffer.stamp = position, max(progress.stamp, progress.clock)
            is_loaded = False
            page = with_times(self._log, position, resources) if subscription.program.has_ages else resources
            with self._running(member, "snapshot"):
                progress.page = (
                    subscription.load(page, progress.former, progress.stamp, progress.clock) or following
                )
                is_loaded = progress.page is None and subscription.end_load()
            if is_loaded:
                progress.page, progress.former = b"", None
            self._place(member, "behind" if is_loaded else "loading", position)
            self._go_on_if_idle(member.definition.key)
            if self.buffer.must_pause():
                return

    def _step_inheriting(self, member: Member) -> None:
        legacy, new = member.progress.legacy, member.subscription
        assert legacy is not None and legacy.page is not None
        start, legacy.page = legacy.page, None
        self.buffer.global_seq, self.buffer.stamp = legacy.position, legacy.clock
        with self._running(member, "snapshot"):
            if old := member.predecessor(self._limits, self._unseal):
                legacy.page = inherit_page(old, new, self._log, legacy.position, legacy.clock, start)
        if legacy.page is None:
            member.drop_legacy()
            new.end_load()
        self._place(member, "behind" if legacy.page is None else "loading", legacy.position)
        self._go_on_if_idle(member.definition.key)

    def _step_trailing(self, backlog: Backlog, trailing: Trailing) -> None:
        engine = trailing.engine
        members, began = self._members_of(engine.members), engine.position
        stops = {member: stop for member in members if (stop := member.next_stop) is not None}
        others = None if trailing.alone else backlog.next_ahead_of(began)
        # Hidden entries are passed over. What falls due during a replay must still fire before its end.
        seams = (seam for member in members if (seam := member.progress.watermark) > began)
        goal = min(self.front, others or self.front, began + trailing.span, *stops.values(), *seams)
        if goal > began:
            engine.apply_next(self._log, goal, _places_of(members))
            trailing.note_step(engine.position - began)
        self._changed.update(members)
        going_on = self._members_of(engine.members)
        arrived = [member for member in going_on if stops.get(member) == engine.position]
        for member in going_on:
            member.progress.position = engine.position
        place = engine.position, trailing.alone
        if engine.position < self.front and place not in backlog.trailing and going_on:
            backlog.trailing[place] = trailing
        else:
            for member in going_on:
                self._place(member, "behind", engine.position)
        for member in arrived:
            if member.progress.quiet_until is not None:
                self._displace(member)
                self._end_quiet(member, engine.position)
            elif member.progress.legacy:
                self._displace(member)
                member.progress.legacy.page = b""
                self._place(member, "loading", engine.position)
            else:
                self._make_next_change(member)
        for member in members:
            self._go_on_if_idle(member.definition.key)

    def _take_evicted(self, subscription: Subscription, position: int) -> None:
        member = self.members[subscription.channel.definition.key]
        self._place(member, "behind", position, may_join_front=False)

    def _note_leftovers(self, member: Member) -> None:
        while member.leftovers:
            prefix, principal = member.leftovers.pop(), member.definition.principal
            self._state.put(LEFTOVERS + prefix, [principal])
            self._backlogs[principal].leftovers.append((space_in(self._state, prefix, 0), b""))

    def _delete_leftovers(self, backlog: Backlog) -> None:
        space, start = backlog.leftovers.popleft()
        if (following := space.clear_some(start)) is None:
            self._state.delete(LEFTOVERS + space.prefix)
        else:
            backlog.leftovers.appendleft((space, following))

    def _bridge_gap(self) -> None:
        """Retention has removed entries that were never read. Say so, and start again from what is left."""
        log = self._log
        front_is_lost = self.front < log.floor
        lost = [
            member
            for member in self.members.values()
            if (member.stage == "front" and front_is_lost)
            or (member.stage in ON_ITS_WAY and member.progress.position < log.floor)
        ]
        for member in lost:
            self._displace(member)
            legacy = member.bequeath(0, 0) if may_inherit(member.definition) else None
            member.forget_state()
            member.progress.legacy = legacy
            changes, member.progress.changes = member.progress.changes, []
            if changes and not front_is_lost:
                self._define(
                    member.definition.key, changes[-1].definition, self.front, clock_at(log, self.front)
                )
        if front_is_lost:
            self._front.position = log.head.global_seq
            for key in sorted({*self.members, *log.definitions}):
                if shard_of(key, self._shards) == self._number:
                    self._take_definition(key, log.definitions.get(key), log.head.clock)
        self.buffer.global_seq = self.front
        for member in lost:
            if self.members.get(member.definition.key) is member and member.stage != "stopped":
                member.channel.notify("gap", "retention removed events before they were read; starting again")
                if self._compile(member):
                    self._begin(member, log.floor, clock_at(log, log.floor))

    # Where each subscription is.

    def _place(self, member: Member, stage: Stage, position: int = 0, may_join_front: bool = True) -> None:
        progress, subscription = member.progress, member.subscription
        if subscription.stopped:
            stage = "stopped"
        elif stage == "behind" and may_join_front and position == self.front and member.next_stop is None:
            stage = "front"
        progress.stage, progress.position = stage, position
        self._changed.add(member)
        if stage == "waiting":
            time = self._waiting[member] = member.start_time or 0
            self._next_start = time if self._next_start is None else min(self._next_start, time)
        elif stage == "loading":
            self._backlogs[member.definition.principal].loading[member] = None
        elif stage == "front":
            self._front.add(subscription)
        elif stage == "behind":
            trailing = self._backlogs[member.definition.principal].trailing
            place = position, subscription if subscription.is_costly else None
            if place not in trailing:
                engine = Engine(self.buffer, position, self._log.insights, self._take_evicted)
                trailing[place] = Trailing(engine, place[1])
            trailing[place].engine.add(subscription)

    def _displace(self, member: Member) -> None:
        self._waiting.pop(member, None)
        self.compiling.pop(member, None)
        if member.running in self._front.members:
            self._front.remove(member.subscription)
        elif backlog := self._backlogs.get(member.definition.principal):
            backlog.loading.pop(member, None)
            for place in ((member.progress.position, None), (member.progress.position, member.running)):
                if (trailing := backlog.trailing.get(place)) and member.running in trailing.engine.members:
                    trailing.engine.remove(member.subscription)
                    if not trailing.engine.members:
                        del backlog.trailing[place]

    def _members_of(self, subscriptions: Iterable[Subscription]) -> list[Member]:
        named = [(self.members.get(found.channel.definition.key), found) for found in subscriptions]
        return [member for member, found in named if member and member.running is found]


def _places_of(members: list[Member]) -> Collection[str] | None:
    """Return the places that these subscriptions need of the log, or None if they need all of it."""
    of_each = {}
    for member in members:
        if (workspaces := member.subscription.workspaces) is None:
            return None
        of_each[member.subscription.program.plan.source, member.definition.grants.digest()] = workspaces
    places = list(of_each.values())
    return places[0] if len(places) == 1 else {place for some in places for place in some}
