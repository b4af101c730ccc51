"""Run one shard: step it through the log, commit its checkpoints, and feed its sinks.

The `Shard` of the core does no I/O. This runner gives it time and storage, in these tasks:

- The host's loop calls `take_turn` whenever `turns` yields. That moves the shard's *front*, where the
  subscriptions that are up to date read new entries, and commits a checkpoint when one is due.
- Each principal with subscriptions behind the front has a task that catches them up, in that principal's
  turns of the scheduler. A long query is first compiled in a thread.
- Each sink has a `Pump`, and a `Forgetter` removes the text of forgotten insights.

They change the store in memory. The changes become durable together, in the five steps of `_checkpoint`. A
checkpoint is due when there are new deliveries, when the buffers are full, or when a task waits for one, and
otherwise a few seconds after a change. After a crash the shard starts from its last checkpoint and reads the
same entries again. Nobody has seen a delivery from after that checkpoint.

Kafka fences off a former owner's commits, but not what it sends to sinks. So on a worker each commit also
renews a *lease*, which is too short for the shard to have moved meanwhile, and sinks are fed only under it.
"""

import asyncio
import logging
import math
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Self

from tailwatch.agents.host.background import may_compile_slowly
from tailwatch.agents.host.node import Node
from tailwatch.agents.host.shards.forgetter import Forgetter
from tailwatch.agents.host.supervisor import ShardSupervisor, WriteAhead
from tailwatch.agents.sinks.dispatch.parking import note_doubt
from tailwatch.agents.sinks.dispatch.pump import Pump
from tailwatch.agents.sinks.dispatch.reconciler import note_change
from tailwatch.agents.sinks.health import SinkHealth
from tailwatch.agents.sinks.resends import Resend
from tailwatch.pipeline.access.grants import Grants
from tailwatch.pipeline.log.entries import Definition, owned_key
from tailwatch.pipeline.shards.member import ON_ITS_WAY, Member, program_of
from tailwatch.pipeline.shards.shard import Principal, Shard
from tailwatch.runtime.clock import wall_clock
from tailwatch.runtime.signals import Signal
from tailwatch.tables.shards.fates import note_edit
from tailwatch.tables.shards.shard_store import Checkpoint, Owed, Run, ShardStore
from tailwatch.tables.shards.sink_ledger import Lane

Journal = Callable[[Checkpoint], Awaitable[tuple[Checkpoint, Mapping[str, int]]]]
"""Commits a checkpoint to Kafka. It returns the checkpoint to write locally, and the new offsets."""

_TURN_SECONDS, _LONGEST_TURN = 0.01, 0.08
_SECONDS_PER_ENTRY = 0.00003
_MOST_UNWRITTEN = 5000
"""The most changed keys in a checkpoint while principals share a worker. More would delay alerts."""
_CHECKPOINT_SECONDS = 5
_SOON_SECONDS = 0.2
_LONGEST_GATHERING = 1
_CHECKPOINT_SHARE = 0.01
"""A shard with large checkpoints gathers for longer, so that they take about this share of a backlog."""
_CONTENDED_GATHERING = 0.04
_DRAIN_SECONDS = 3
_REPLICA_POLL_SECONDS = 0.05
log = logging.getLogger(__name__)


class ShardStoppedError(Exception):
    """The shard has left this worker, and its store must no longer be touched."""


class ShardRunner:
    """Drives one shard for as long as this process owns it."""

    def __init__(
        self,
        node: Node,
        number: int,
        store: ShardStore,
        journal: Journal | None = None,
        supervisor: ShardSupervisor | None = None,
    ) -> None:
        settings = node.settings
        self._supervisor = supervisor
        self.store = store
        self.shard = Shard(
            number,
            settings.shards,
            node.replica,
            store.state,
            settings.limits.for_queries(),
            node.unseal,
            time.monotonic,
            node.scheduler.at_the_front,
            supervisor,
        )
        self.stopped = False
        self.delivery_counts: Counter[str] = Counter()
        """The deliveries that this runner has stored, by kind."""
        self._stored = {
            member.definition.incarnation: member.progress.seq for member in self.shard.members.values()
        }
        self._pumps: dict[str, Pump] = {}
        self._pumping: list[asyncio.Task[None]] = []
        self.delivered = Signal()
        """Fires when new deliveries may be read, and when the runner stops."""
        self._node, self._number, self._journal = node, number, journal
        self._stepped = False
        self._catching_up: dict[Principal, asyncio.Task[None]] = {}
        self._compiling: set[Member] = set()
        self._fell_behind = Signal()
        self._defined = Signal()
        """Fires after each turn that leaves the front with no definitions to take in."""
        self._filled_by: list[Principal] = []
        """The principal whose backlog was worked on last, which is charged for the next checkpoint."""
        self._checkpointed_at, self._checkpoint_took = float("-inf"), 0.0
        self._checkpoint_by = time.monotonic() + _CHECKPOINT_SECONDS
        kafka = settings.kafka if journal else None
        self._lease_seconds = kafka.session_timeout / 2000 if kafka else math.inf
        self._lease_ends = -math.inf if kafka else math.inf
        self._awaiting: list[asyncio.Future[None]] = []
        self.between_checkpoints = asyncio.Lock()
        """Other tasks hold this to use the subscriptions' state, which a checkpoint moves."""
        self.resends: list[Resend] = []
        """The requests that are waiting to learn what became of the messages that they resent."""
        self.insights = node.replica.insights
        self.forgetter = Forgetter(node, self.shard, store)
        if store.note_once("reconciled"):
            self._take_over_from_format_1()

    @classmethod
    async def supervised(
        cls,
        node: Node,
        number: int,
        store: ShardStore,
        journal: Journal | None = None,
        write_ahead: WriteAhead | None = None,
    ) -> Self:
        """Make a runner with a supervisor. The start is committed first, since compiling may be fatal."""
        supervisor = ShardSupervisor(node, number, store.state, write_ahead)
        checkpoint = store.prepare({}, wall_clock())
        checkpoint, marks = await journal(checkpoint) if journal else (checkpoint, {})
        store.commit(checkpoint, **marks)
        return cls(node, number, store, journal, supervisor)

    @asynccontextmanager
    async def running(self, shards: dict[int, "ShardRunner"]) -> AsyncIterator[None]:
        """Run the background tasks, and be listed in `shards`.

        On a clean exit the sinks get a moment to finish, and a last checkpoint stores their cursors.
        """
        for name in self.store.owed.keys() - self._node.sinks.keys():
            log.warning(
                "deliveries are waiting for the sink %r, which this configuration does not have", name
            )
        shards[self._number] = self
        self.shard.compiles_slowly = _compiles_slowly
        try:
            async with asyncio.TaskGroup() as group:
                self._pumping.append(group.create_task(self._start_pumps(group)))
                self._pumping.append(group.create_task(self.forgetter.run(self.checkpointed, self.in_slices)))
                backlogs = group.create_task(self._work_off_backlogs())
                yield
                backlogs.cancel()
                if self.shard.has_deliveries:
                    await self._checkpoint()
                await self.drain()
                for task in self._pumping:
                    task.cancel()
            await self._checkpoint(is_last=True)
        finally:
            del shards[self._number]
            self.stopped = True
            self.delivered.fire()

    def sink_health(self) -> dict[str, SinkHealth]:
        return {name: pump.health() for name, pump in self._pumps.items()}

    def stored_seq(self, incarnation: str) -> int:
        """The seq of the incarnation's last committed delivery."""
        return self._stored.get(incarnation, 0)

    def run_after(self, incarnation: str, seq: int) -> Run | None:
        """The retained run that holds the next delivery, or the first after that, without forgotten text."""
        run = self.store.run_after(incarnation, seq)
        return run and self.forgetter.blanked_run(run)

    def feeder(self, key: str, lane: Lane) -> Member | None:
        """The subscription with this key, if it runs and feeds this lane."""
        member = self.shard.members.get(key)
        if member is None or member.stage == "stopped":
            return None
        definition = member.definition
        return member if definition.lineage == lane.lineage and lane.sink in definition.sinks else None

    def key_of(self, owed: Owed) -> str:
        """The key of the subscription that a sink's cursor belongs to, or "" if that is gone."""
        keys = (owed.subscription, owned_key(owed.principal or "", owed.subscription))
        return next((key for key in keys if self.feeder(key, owed.lane)), "")

    def up_to_date(self, key: str, incarnation: str) -> Member | None:
        """The subscription, if it has caught up with the shard's place in the log."""
        member = self.shard.members.get(key)
        if member and member.definition.incarnation == incarnation and member.stage not in ON_ITS_WAY:
            return member
        return None

    def has_settled(self, key: str, incarnation: str, grants: Grants) -> bool:
        """Whether the subscription runs under these grants, and the deliveries of that change are stored."""
        member = self.shard.members.get(key)
        if member is None or member.definition.incarnation != incarnation:
            return True
        stored = member.channel.seq == self.stored_seq(incarnation)
        return stored and member.definition.grants == grants and self.up_to_date(key, incarnation) is not None

    def checkpoint_soon(self) -> None:
        self._checkpoint_by = min(self._checkpoint_by, time.monotonic() + _SOON_SECONDS)

    async def checkpointed(self) -> None:
        """Wait until all changes so far are durable. If the shard stops first, this never returns."""
        self._awaiting.append(waiter := asyncio.get_running_loop().create_future())
        self._node.log_grew.fire()
        await waiter

    async def confirm_ownership(self) -> None:
        """Wait until the lease is valid. After a freeze or a network cut, the shard may be another's.

        Without this, a former owner could page for an alert that its successor has already resolved.
        """
        while time.monotonic() >= self._lease_ends:
            await self.checkpointed()

    async def in_slices(self, principal: Principal, steps: Iterator[object]) -> None:
        """Do long work on the store in a principal's turns. Other tasks may change it between two steps."""
        while True:
            async with self._node.scheduler.turn(principal) as deadline:
                if self.stopped:
                    raise ShardStoppedError
                if not any(time.monotonic() >= deadline for _ in steps):
                    return

    async def turns(self, going_on: Callable[[], bool]) -> AsyncIterator[int]:
        """Yields the log's end whenever there is something to do."""
        while going_on():
            if self.shard.unread > 0 or self._checkpoint_is_due():
                yield self._node.replica.head.global_seq
                await asyncio.sleep(0)
            else:
                gathered_at = self._checkpointed_at + self._patience()
                pause = gathered_at - time.monotonic() if self.shard.has_deliveries else 2 * _SOON_SECONDS
                await self._node.log_grew.wait(max(pause, 0.001))

    async def take_turn(self) -> None:
        """Move the front on, and make a checkpoint if one is due."""
        shard = self.shard
        # In a backlog the turn grows, so that the front gets to each batch while that is still in the cache.
        ends = time.monotonic() + min(max(_TURN_SECONDS, shard.unread * _SECONDS_PER_ENTRY), _LONGEST_TURN)
        while shard.unread > 0 and not self._is_full() and time.monotonic() < ends:
            shard.step_front(ends, self._node.is_shared)
            self._stepped = True
        if not shard.is_defining:
            self._defined.fire()
        if self._checkpoint_is_due():
            await self._checkpoint()
        if len(shard.principals_behind) > len(self._catching_up) or shard.compiling.keys() - self._compiling:
            self._fell_behind.fire()

    async def _work_off_backlogs(self) -> None:
        """Each principal that is behind has a task, which waits for that principal's turns."""
        async with asyncio.TaskGroup() as group:
            while True:
                for principal in self.shard.principals_behind:
                    if principal not in self._catching_up:
                        self._catching_up[principal] = group.create_task(self._catch_up(principal))
                for member in self.shard.compiling.keys() - self._compiling:
                    self._compiling.add(member)
                    group.create_task(self._compile(member))
                await self._fell_behind.wait(_SOON_SECONDS)

    async def _compile(self, member: Member) -> None:
        """Compile a long query in a thread, so that the front need not wait for it, and then start it.

        After an error, or in a careful run, the shard compiles it itself and handles what goes wrong.
        """
        node, shard, definition = self._node, self.shard, member.definition

        def compile_if_wanted(secrets: dict[str, object]) -> None:
            if member in shard.compiling:
                limits = node.settings.limits.for_queries()
                member.keep_program(definition, program_of(definition, secrets, limits))

        if not shard.buffer.supervisor.is_careful:
            with suppress(Exception):
                secrets = node.unseal(definition) if definition.sealed else {}
                await node.background.run(definition.principal or "", partial(compile_if_wanted, secrets))
        while shard.unread < 0:
            await asyncio.sleep(_REPLICA_POLL_SECONDS)
        async with self.between_checkpoints:
            shard.start_compiled(member)
        self._compiling.remove(member)
        self._stepped = True
        self._fell_behind.fire()
        self._node.log_grew.fire()

    async def _catch_up(self, principal: Principal) -> None:
        shard, lock = self.shard, self.between_checkpoints
        while principal in shard.principals_behind:
            if lock.locked():
                async with lock:
                    pass
            elif self._is_full() or self._keeps_each_step():
                await self.checkpointed()
            async with self._node.scheduler.turn(principal) as ends:
                while not (lock.locked() or self._is_full()) and principal in shard.principals_behind:
                    is_moving, self._stepped = shard.step_behind(principal, ends), True
                    self._filled_by = [principal]
                    if not is_moving or time.monotonic() >= ends:
                        break
            if shard.has_deliveries or shard.redefined:
                self._node.log_grew.fire()
            if shard.is_defining:  # or else thousands of principals would take turns at doing nothing
                await self._defined.wait()
        del self._catching_up[principal]

    def _is_full(self) -> bool:
        state = self.store.state
        return (
            self.shard.is_full
            or state.is_full
            or (self._node.is_shared and state.unwritten > _MOST_UNWRITTEN)
        )

    def _keeps_each_step(self) -> bool:
        """Whether the last step must be committed before the next, because the shard keeps crashing."""
        return self._stepped and self.shard.buffer.supervisor.is_thorough

    def _checkpoint_is_due(self) -> bool:
        if (self._stepped and self._is_full()) or self._keeps_each_step():
            return True
        now = time.monotonic()
        if (
            self._awaiting
            or self.shard.redefined
            or (self.shard.has_deliveries and now >= self._checkpointed_at + self._patience())
        ):
            return True
        return (self._stepped or self.store.has_moved_cursors) and now >= self._checkpoint_by

    def _patience(self) -> float:
        """The seconds for which deliveries may gather. In a backlog, fewer transactions catch up sooner."""
        behind = (wall_clock() - self._node.replica.head.clock) / 1000 if self._journal else 0
        least = _CONTENDED_GATHERING if self._journal and self._node.scheduler.is_contended else 0
        most = min(max(_LONGEST_GATHERING, self._checkpoint_took / _CHECKPOINT_SHARE), _CHECKPOINT_SECONDS)
        return min(max(behind / 4, least), most)

    async def _checkpoint(self, is_last: bool = False) -> None:
        """Commit the shard: its state, its position, its deliveries and its sinks' progress, all or none."""
        awaiting, self._awaiting = self._awaiting, []
        self._checkpointed_at = time.monotonic()
        self._checkpoint_by = self._checkpointed_at + _CHECKPOINT_SECONDS
        async with self.between_checkpoints:
            # 1. Add what must be stored with this step: the supervisor's notes, and requests to reconcile.
            if self._supervisor:
                if self._supervisor.is_thorough:
                    self._supervisor.try_encoding(self.shard.buffer.pending)
                self._supervisor.before_checkpoint(self.shard.has_work, is_last)
            for old, new in self.shard.redefined:
                note_edit(self.store.ledger, old, new, wall_clock())
            while self.shard.redefined:
                old, new = self.shard.redefined.pop()
                note_change(self.store.ledger, old, new, self.shard.members.get(old.key))

            # 2. Collect and encode the changed keys, the new deliveries, the cursors and the ledger.
            began, filled_by, self._filled_by = time.monotonic(), self._filled_by, []
            checkpoint = self.store.prepare(self.shard.checkpoint(), wall_clock())
            took = time.monotonic() - began

            # 3. On a worker, write them to Kafka in one transaction. Once that commits, a crash loses
            # nothing.
            lease_ends = time.monotonic() + self._lease_seconds
            checkpoint, marks = await self._journal(checkpoint) if self._journal else (checkpoint, {})
            self._lease_ends = lease_ends

            # 4. Write them to RocksDB in one atomic write. On the embedded host, this is the commit.
            began = time.monotonic()
            self.store.commit(checkpoint, **marks)
            self._checkpoint_took = took + time.monotonic() - began
            for principal in filled_by:
                self._node.scheduler.charge(principal, self._checkpoint_took)

        # 5. Only now let readers and sinks see the deliveries, and wake those who wait for the checkpoint.
        self._stepped = False
        self._publish(checkpoint.runs)
        for waiter in awaiting:
            if not waiter.done():
                waiter.set_result(None)

    def _publish(self, runs: list[Run]) -> None:
        if len(self._stored) > 2 * len(self.shard.members):
            live = {member.definition.incarnation for member in self.shard.members.values()}
            self._stored = {each: seq for each, seq in self._stored.items() if each in live}
        for run in runs:
            self._stored[run.incarnation] = run.last_seq
            self.delivery_counts.update(run.kinds)
            if "notice" in run.kinds:
                notice = bytes(run.deliveries[run.kinds.index("notice")]).decode()
                log.warning("subscription %r: %s", run.subscription, notice)
        if runs:
            self.delivered.fire()

    def _take_over_from_format_1(self) -> None:
        """Reconcile every lane, since format 1 did not note all that a sink was told or had missed."""
        ledger = self.store.ledger
        for member in self.shard.members.values():
            ledger.request(member.definition, member.definition.sinks, "upgraded")
        for lane in {*ledger.alerts.all_lanes(), *ledger.lane_states.all_lanes()}:
            ledger.requests.put(lane, b"ended", "")
        for lane in ledger.parked.all_lanes():
            for name, parked in ledger.parked.items(lane):
                note_doubt(ledger, lane, name, parked)

    async def _start_pumps(self, group: asyncio.TaskGroup) -> None:
        """Start a pump for each sink, including those that an edit to the configuration adds."""
        while True:
            for name in self._node.sinks.keys() - self._pumps.keys():
                self._pumps[name] = Pump(name, self._node, self)
                self._pumping.append(group.create_task(self._pumps[name].run()))
            await self._node.access.changed.wait()

    async def drain(self) -> None:
        """Give the sinks a few seconds to send their backlogs."""
        deadline = time.monotonic() + _DRAIN_SECONDS
        for pump in list(self._pumps.values()):
            while pump.has_work and time.monotonic() < deadline:
                await pump.sent.wait(deadline - time.monotonic())


def _compiles_slowly(definition: Definition) -> bool:
    """Configured subscriptions never go to a thread: they are trusted, and there may be thousands."""
    if definition.configured:
        return False
    size = len(definition.query) + len(repr(definition.parameters))
    return bool(definition.sealed) or may_compile_slowly(definition.query, size)
