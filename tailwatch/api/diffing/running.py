"""Read a view while its shard goes on running it."""

import asyncio
import time
from collections.abc import Callable, Iterator

from tailwatch.agents.host.shards.runner import ShardRunner
from tailwatch.api.handling.call import Call
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.diffing.views import ViewDiff
from tailwatch.pipeline.log.entries import Definition
from tailwatch.pipeline.output.deliveries import decode_delivery
from tailwatch.pipeline.shards.member import Member
from tailwatch.pipeline.subscriptions.listing import list_rows
from tailwatch.pipeline.subscriptions.subscription import Subscription

_PATIENCE_SECONDS, _POLL_SECONDS = 5, 0.01
_DONE = object()


class RunningView:
    """A durable view on one of this worker's shards. `check` is called before each step, and may raise."""

    def __init__(
        self, call: Call, runner: ShardRunner, definition: Definition, check: Callable[[], None]
    ) -> None:
        self._call, self._runner, self._definition, self._check = call, runner, definition, check
        self._goal = call.node.replica.head.global_seq
        self.subscription: Subscription | None = None
        """It is None if the view holds nothing, because it has stopped or has yet to start."""
        self.is_stopped = False

    async def copy_to(self, diff: ViewDiff) -> None:
        """Copy its rows as they are at one position.

        The view moves on between two pages, so the deliveries that it made meanwhile are applied afterwards.
        """
        seqs: list[int] = []
        await self.work(self._list(diff, seqs))
        if seqs and seqs[0] < seqs[-1]:
            incarnation = self._definition.incarnation
            await self._wait_until(lambda: self._runner.stored_seq(incarnation) >= seqs[-1])
            await self.work(self._apply(diff, seqs[0], seqs[-1]))

    async def work(self, steps: Iterator[None]) -> None:
        """Run steps that read its state, each at a moment when that is whole and up to date."""
        while True:
            await self._wait_until(self._is_readable)
            async with self._call.turn() as ends:
                while self._is_readable():
                    self._check()
                    if next(steps, _DONE) is _DONE:
                        return
                    if time.monotonic() >= ends:
                        break

    def _list(self, diff: ViewDiff, seqs: list[int]) -> Iterator[None]:
        member = self._member()
        assert member is not None
        self.is_stopped = member.stage == "stopped"
        if member.stage != "front":
            return
        self.subscription = member.subscription
        page: bytes | None = b""
        while page is not None:
            diff.position = self._runner.shard.front
            seqs.append(member.channel.seq)
            rows, page = list_rows(self.subscription, self._call.node.replica, diff.position, page)
            diff.copy(rows)
            yield

    def _apply(self, diff: ViewDiff, seq: int, last: int) -> Iterator[None]:
        while seq < last:
            run = self._runner.run_after(self._definition.incarnation, seq)
            if run is None or run.first_seq > seq + 1:
                raise _changed()
            diff.copy(
                map(decode_delivery, run.deliveries[seq + 1 - run.first_seq : last + 1 - run.first_seq])
            )
            seq = run.last_seq
            yield

    def _member(self) -> Member | None:
        member, wanted = self._runner.shard.members.get(self._definition.key), self._definition
        found = member and (member.definition.incarnation, member.definition.grants)
        return member if found == (wanted.incarnation, wanted.grants) else None

    def _is_readable(self) -> bool:
        runner, member = self._runner, self._member()
        if runner.stopped:
            raise _changed()
        if self.subscription and not (
            member and member.running is self.subscription and not self.subscription.stopped
        ):
            raise _changed()
        if member is None or runner.between_checkpoints.locked():
            return False
        if runner.shard.front < self._goal or runner.shard.unread < 0:
            return False
        if member.stage == "front":
            return not member.subscription.operator.is_busy
        return member.stage in ("stopped", "waiting")

    async def _wait_until(self, is_ready: Callable[[], bool]) -> None:
        ends = time.monotonic() + _PATIENCE_SECONDS
        while not is_ready():
            self._check()
            if time.monotonic() >= ends:
                raise TailwatchError("unavailable", "it is still catching up with the log; ask again")
            await asyncio.sleep(_POLL_SECONDS)


def _changed() -> TailwatchError:
    return TailwatchError("unavailable", "it was changed, stopped or moved meanwhile; ask again")
