"""A worker's life: wait for Kafka, catch up, join the group, work, and leave cleanly."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from agents.config.kafka import Kafka
from agents.config.settings import Settings
from agents.host.node import Node
from agents.host.signals import backoff
from agents.kafka.admin import Admin
from agents.kafka.clients import PASSING_FAULTS
from agents.sinks.registry import make_sinks
from agents.worker.duty import Duty
from agents.worker.faust_app import make_app
from agents.worker.follower import Follower
from agents.worker.sequencer import SequencerDuty
from agents.worker.shard import ShardDuty
from agents.worker.topics import Topics
from pipeline.entries import Definition

_STOP_SECONDS = 8
_LEAVE_SECONDS = 5
_REMINDER_SECONDS = 30
log = logging.getLogger(__name__)


class Worker:
    def __init__(self, settings: Settings, kafka: Kafka, configured: Sequence[Definition]) -> None:
        self.node = node = Node(settings, make_sinks(settings), "process")
        self._kafka, self._topics = kafka, Topics(settings)
        self._follower = Follower(node, kafka, self._topics)
        self._duties: list[Duty] = [
            SequencerDuty(node, kafka, self._topics, self._follower, configured),
            *(ShardDuty(node, kafka, self._topics, number) for number in range(settings.shards)),
        ]

    async def run(self) -> None:
        """Until it is cancelled, or meets a fault that trying again cannot mend."""
        try:
            await self._patiently(self._prepare)
            await self._work()
        finally:
            await self.node.close()

    async def _prepare(self) -> None:
        async with Admin(self._kafka) as admin:
            await self._topics.prepare(admin)
        # Before joining, so that no duty is handed to a worker that is not ready for it.
        await self._follower.catch_up()

    async def _patiently(self, attempt: Callable[[], Awaitable[None]]) -> None:
        said_at = float("-inf")
        for pause in backoff(0.2, 3):
            try:
                return await attempt()
            except PASSING_FAULTS as error:
                if time.monotonic() - said_at >= _REMINDER_SECONDS:
                    said_at = time.monotonic()
                    log.warning("waiting for Kafka at %s: %s", ", ".join(self._kafka.brokers), error)
                await asyncio.sleep(pause)

    async def _work(self) -> None:
        failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()

        def fail(error: BaseException) -> None:
            if not failure.done():
                failure.set_exception(error)

        app = make_app(self._kafka, self._topics.owners, self._duties, fail)

        async def run_faust() -> None:
            await app.start()
            await app.wait_until_stopped()
            raise app.crash_reason or ConnectionError("Faust has stopped")

        tasks = [
            asyncio.create_task(job)
            for job in (run_faust(), self._follower.run(), self.node.enforce_retention())
        ]
        try:
            done, _ = await asyncio.wait([failure, *tasks], return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            await self._stop_duties()
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            with suppress(TimeoutError):
                await asyncio.wait_for(app.stop(), _LEAVE_SECONDS)

    async def _stop_duties(self) -> None:
        """Each finishes its batch and stores its cursors. If Kafka is away, the last commit stands."""
        for duty in self._duties:
            duty.retire()
        self.node.log_grew.fire()
        try:
            async with asyncio.timeout(_STOP_SECONDS):
                for duty in self._duties:
                    await duty.idle.wait()
        except TimeoutError:
            log.warning("stopping without a last checkpoint; some alerts may be sent again")
