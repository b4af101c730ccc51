"""Compare each changed subscription with its successor, in the caller's turns."""

import time
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager

import msgspec

from tailwatch.agents.host.background import may_compile_slowly
from tailwatch.agents.host.shards.runner import ShardRunner
from tailwatch.api.diffing import report
from tailwatch.api.diffing.running import RunningView
from tailwatch.api.handling.call import Call
from tailwatch.api.handling.paging import require_indexes
from tailwatch.api.streams.timed_feed import TimedFeed
from tailwatch.models.diff import NotCompared, SubscriptionDiff
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.basics.times import format_duration
from tailwatch.pipeline.diffing.changes import Change
from tailwatch.pipeline.diffing.deliveries import DeliveriesDiff
from tailwatch.pipeline.diffing.views import ViewDiff, has_alerts
from tailwatch.pipeline.language.programs.program import Program
from tailwatch.pipeline.log.entries import Definition
from tailwatch.pipeline.shards.member import program_of
from tailwatch.pipeline.shards.shard import shard_of
from tailwatch.pipeline.subscriptions.inheritance import may_inherit
from tailwatch.tables.state.spill import Loan
from tailwatch.tables.storage.memory import MIB

_WORKING_BYTES = 4 * MIB
"""The memory for one read of the log, and for the samples of the subscription that is being compared."""
_PROGRAM_WEIGHT = 80


class OutOfTimeError(TailwatchError):
    """The request has used up `quotas.query_time`."""


class Comparer:
    """Does one request's comparisons, one at a time, within one deadline."""

    def __init__(self, call: Call, period: int, most: int) -> None:
        self._call, self._period, self._most = call, period, most
        self._allowed, self._generation = call.node.settings.quotas.query_time, call.node.generation
        self._deadline = time.monotonic() + self._allowed / 1000
        self._report = report.Report()
        self._of_programs = 0
        self._loan: Loan | None = None

    def is_for_this_worker(self, change: Change) -> bool:
        """Whether this worker runs the present view. Only that worker can tell what the view holds."""
        return change.old is not None and self._runner_of(change.old) is not None

    @staticmethod
    def is_for_any_worker(change: Change) -> bool:
        return change.old is None or not change.old.query.startswith("from resources")

    async def fill_in(self, entry: SubscriptionDiff, change: Change) -> NotCompared | None:
        """Add a change's effects to its entry, or else say why they could not be found."""
        try:
            self.check()
            with self._scratch() as loan:
                await self._compare(entry, change, loan)
        except TailwatchError as error:
            code = "out_of_time" if isinstance(error, OutOfTimeError) else error.code
            return NotCompared(entry.name, entry.principal, code, error.message)
        return None

    def check(self) -> None:
        if time.monotonic() >= self._deadline:
            message = (
                f"the diff took longer than quotas.query_time, which is {format_duration(self._allowed)}"
            )
            raise OutOfTimeError("resource_limit", message)
        require_indexes(self._call, self._generation)
        if self._loan:
            self._loan.keep_small()
            self._claim(_WORKING_BYTES + self._of_programs + self._loan.state.size)

    async def _compare(self, entry: SubscriptionDiff, change: Change, loan: Loan) -> None:
        if change.old and not self._call.grants.covers(change.old.grants):
            raise TailwatchError("unavailable", "the principal's grants have just changed; ask again")
        old, new = await self._program(change.old), await self._program(change.new)
        old_view, new_view = (each if each and has_alerts(each) else None for each in (old, new))
        old_other, new_other = (each if each and not has_alerts(each) else None for each in (old, new))
        log, now = self._call.node.replica, time.monotonic
        views = deliveries = None
        if old_view or new_view:
            with closing(ViewDiff(log, loan.state, loan.prefix + b"v", self._most, now)) as views:
                is_stopped = await self._compare_views(views, change, old_view is not None, new_view)
        if old_other or new_other:
            prefix = loan.prefix + b"d"
            deliveries = DeliveriesDiff(log, loan.state, prefix, self._most, self._period, now, TimedFeed)
            if change.old and old_other:
                await self._work(deliveries.replay_old(old_other, change.old.grants))
            if change.new and new_other:
                await self._work(deliveries.replay_new(new_other, change.new.grants))
            await self._work(deliveries.finish())
        if views:
            await self._work(self._report.of_views(entry, change, views, is_stopped))
        if deliveries:
            await self._work(self._report.of_deliveries(entry, change, deliveries, self._period))

    async def _compare_views(
        self, diff: ViewDiff, change: Change, has_old: bool, new: Program | None
    ) -> bool:
        """Returns whether the present view has stopped."""
        running = None
        if change.old and has_old:
            if (runner := self._runner_of(change.old)) is None:
                raise TailwatchError("unavailable", "its shard is moving between workers; ask again")
            running = RunningView(self._call, runner, change.old, self.check)
            await running.copy_to(diff)
        if change.keeps_running:
            await self._work(diff.keep_all())
        else:
            if change.new and new:
                await self._work(diff.start(change.new, new))
                if running and running.subscription and change.is_edit and may_inherit(change.new):
                    await running.work(diff.inherit(running.subscription))
            await self._work(diff.compare(change.is_edit))
        return running is not None and running.is_stopped

    async def _program(self, definition: Definition | None) -> Program | None:
        """A stored query that no longer compiles has stopped, so it counts as none."""
        if definition is None:
            return None
        node, query = self._call.node, definition.query
        limits = node.settings.limits.for_queries()
        size = len(query) + len(msgspec.json.encode(definition.parameters)) + len(definition.sealed or "")
        try:
            secrets = node.unseal(definition) if definition.sealed else {}
            is_long = may_compile_slowly(query, size)
            program = await self._call.compute(lambda: program_of(definition, secrets, limits), is_long)
        except TailwatchError:
            if definition.incarnation:
                return None
            raise
        self._of_programs += _PROGRAM_WEIGHT * len(query) + program.regex_bytes
        return program

    async def _work(self, steps: Iterator[None]) -> None:
        def all_steps() -> Generator[None, None, None]:
            yield from steps

        await self._call.in_turns(all_steps(), self.check)

    def _runner_of(self, definition: Definition) -> ShardRunner | None:
        return self._call.host.shards.get(shard_of(definition.key, self._call.node.settings.shards))

    @contextmanager
    def _scratch(self) -> Iterator[Loan]:
        try:
            with self._call.borrow_state() as self._loan:
                yield self._loan
        finally:
            self._loan, self._of_programs = None, 0
            self._claim(0)

    def _claim(self, working: int) -> None:
        self._call.claim.resize(working + self._report.weight)
