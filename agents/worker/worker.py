"""The worker: a host whose log, state and deliveries live in Kafka, and whose RocksDB is only a copy.

Every worker keeps a replica of the log and answers requests. The sequencer and the shards are duties
(`duty.py`), which Faust's consumer group spreads over the workers, as it does the reading of the source
topics (`reading/`). A worker's life has these steps:

1. Start the HTTP server, which reports that it is not ready.
2. Create or check the topics, report where the last process died, and check the clock against Kafka's.
3. Catch the replica up with the log, and warm the shards' stores. This comes before joining, so that no duty
   goes to a worker that is not ready for it.
4. Join the group, and do the duties that it assigns, while the replica follows the log.
5. To stop, close the server, let each duty commit, and leave the group.

Transient errors of Kafka are retried at each step. Any other error ends `run`.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, contextmanager, suppress
from pathlib import Path
from typing import Protocol

import faust
from aiohttp.typedefs import Handler

from tailwatch.agents.audit.topic import TopicAudit
from tailwatch.agents.host.base import Host
from tailwatch.agents.host.disk import watch_disk
from tailwatch.agents.host.letters import Letters
from tailwatch.agents.host.node import Node
from tailwatch.agents.host.reloading import follow_files
from tailwatch.agents.host.shards.retention import Retention
from tailwatch.agents.host.timekeeping import report_skew
from tailwatch.agents.host.vitals import SEQUENCER, DutyState, KafkaState
from tailwatch.agents.kafka.admin import Admin
from tailwatch.agents.kafka.clients import TRANSIENT_ERRORS
from tailwatch.agents.kafka.sender import Sender
from tailwatch.agents.sinks.kinds.registry import make_sinks
from tailwatch.agents.worker.broker_clock import BrokerClock
from tailwatch.agents.worker.dead_letters import TopicLetters
from tailwatch.agents.worker.deaths import report_deaths
from tailwatch.agents.worker.duty import Duty
from tailwatch.agents.worker.faust_app import GROUP_PROTOCOL, make_app, member_urls, owner_url
from tailwatch.agents.worker.follower import Follower
from tailwatch.agents.worker.lag_monitor import LagMonitor
from tailwatch.agents.worker.reading import link
from tailwatch.agents.worker.reading.plan import ReadingPlan, by_topic
from tailwatch.agents.worker.reading.reader import Reader
from tailwatch.agents.worker.rolling import keep_rolling
from tailwatch.agents.worker.sequencing.commands import as_messages
from tailwatch.agents.worker.sequencing.duty import SequencerDuty
from tailwatch.agents.worker.shards.duty import ShardDuty
from tailwatch.agents.worker.shards.resharding.layouts import Layouts
from tailwatch.agents.worker.shards.standby import Standby
from tailwatch.config.kafka import Kafka
from tailwatch.config.settings import Settings
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.log.entries import Definition
from tailwatch.pipeline.sequencing.commands import Command
from tailwatch.pipeline.sequencing.resubmission import Resubmission
from tailwatch.runtime.backoff import StartAgainError, backoff
from tailwatch.runtime.reminder import Reminder

_STOP_SECONDS = 8
_LEAVE_SECONDS = 5
_QUIET_SECONDS = 10
_FIRST_TRIM_SECONDS = 60
_JOIN_SECONDS = 120
_POLL_SECONDS = 0.1
log = logging.getLogger(__name__)


class Server(Protocol):
    """What a worker needs of its HTTP server, which belongs to a layer above and is handed in."""

    @property
    def advertised_url(self) -> str: ...

    def monitored(self) -> AbstractAsyncContextManager[None]: ...

    async def start(self) -> None: ...

    async def stop(self) -> None: ...


class Worker(Host):
    """The host of `tailwatch worker`."""

    kind = "worker"

    def __init__(self, settings: Settings, kafka: Kafka, configured: Sequence[Definition]) -> None:
        self._layouts = Layouts(settings, kafka)
        settings = self._layouts.settings  # with the number of shards that the data has
        node = Node(settings, make_sinks(settings), "process")
        node.configured = configured
        self._kafka, self._topics = kafka, self._layouts.topics
        self._sender = Sender(kafka)
        super().__init__(node, TopicAudit(self._sender, self._topics.audit))
        self.shards_setting = self._layouts.wanted
        self._standby = Standby(node, kafka, self._topics)
        self._follower = Follower(node, kafka, self._topics)
        self._app: faust.App | None = None
        self._lag_monitor = LagMonitor(kafka, self._topics.log, lambda: self._follower.read_to)
        self._reader, self._plan = Reader(node, kafka), ReadingPlan(kafka.sources)
        self._sequencer = SequencerDuty(node, kafka, self._topics, self._follower, self._plan)
        self._broker_clock = BrokerClock(kafka, self._topics.commands)
        self._has_topics = False
        self._joined = asyncio.Event()
        self._duties: list[Duty] = [
            self._sequencer,
            *(ShardDuty(self, kafka, self._layouts, self._standby, n) for n in range(settings.shards)),
        ]

    async def run(self, server: Server, config: Path) -> None:
        """Run until cancelled, or until a fault that a retry cannot mend."""
        try:
            async with server.monitored(), asyncio.TaskGroup() as group:
                await server.start()
                await self._retrying(self._prepare_topics)
                await self._retrying(lambda: report_deaths(self.node.settings, self._topics, self._sender))
                await self._retrying(self._broker_clock.consult)
                lag_monitor = group.create_task(self._lag_monitor.run())
                await self._retrying(self._follower.catch_up)
                await self._retrying(self._standby.warm_up)
                await self._retrying(self._follower.catch_up)  # what came meanwhile
                await self._work(server, config)
                lag_monitor.cancel()
        finally:
            await server.stop()
            await self.audit.close()
            await self._sender.close()
            await self.node.close()

    def unready(self) -> str | None:
        if not self._has_topics:
            return "waiting for Kafka"
        if self._app is None or not self._follower.is_filled:
            return "filling the replica from Kafka"
        if not self._joined.is_set():
            return f"joining the group {self._topics.workers_group}"
        return None if self.node.replica.head.key else "waiting for the first sequencer"

    async def catch_up(self) -> None:
        with _needing_kafka():
            await self._follower.wait_for_end()

    async def submit(self, commands: Sequence[Command | Resubmission]) -> None:
        with _needing_kafka():
            await self._sender.send(
                {(self._topics.commands, 0): [each for command in commands for each in as_messages(command)]}
            )

    def letters(self) -> Letters:
        return TopicLetters(self._kafka, self._topics.dead_letters)

    def accepts_topic(self, topic: str | None) -> bool:
        """A record's topic decides what kind of resource it may hold, so it must be a source."""
        return topic in self._kafka.sources

    def owner_of(self, shard: int) -> str | None:
        if self._app is None or self._duties[shard + 1].is_ours():
            return None
        return owner_url(self._app, self._topics.owners, shard + 1)

    def peers(self) -> Collection[str]:
        return member_urls(self._app) - {self.vitals.url} if self._app else ()

    def peer_routes(self) -> Mapping[str, Handler]:
        return {link.PATH: self._reader.answer}

    def duty_states(self) -> list[DutyState]:
        return [duty.state() for duty in self._duties]

    def kafka_state(self) -> KafkaState:
        feed = self._sequencer.feed
        reading = {*self._reader.partitions, *(feed.own_partitions if feed else ())}
        return KafkaState(
            self._lag_monitor.silence,
            *self._lag_monitor.lag(),
            self._sequencer.source_lag(),
            [*self._topics.warnings, *self._layouts.warnings],
            by_topic([each for each in reading if each.topic in self._kafka.sources]),
            feed.faults() if feed else [],
        )

    def progress(self) -> Mapping[str, Hashable]:
        """While Kafka is away, no loop is expected to move, since a restart would mend nothing."""
        if self._lag_monitor.silence > min(_QUIET_SECONDS, self.node.settings.metrics.max_stall / 2000):
            return {}
        replica = self._follower.steps, self.node.replica.head.batch
        progress: dict[str, Hashable] = {duty.name: duty.steps for duty in self._duties if duty.has_work}
        if SEQUENCER in progress:
            progress[SEQUENCER] = self._sequencer.steps, replica
        elif self._lag_monitor.lag()[0]:
            progress["replica"] = replica
        return progress

    @property
    def may_store_secrets(self) -> bool:
        """Secrets need a configured keyring, since the generated key lies in Kafka beside them."""
        return self.node.settings.keyring is not None

    async def _prepare_topics(self) -> None:
        async with Admin(self._kafka) as admin:
            await self._topics.prepare(admin)
            await admin.check_joining(self._topics.workers_group, GROUP_PROTOCOL)
            counts = await admin.partition_counts_of(self._kafka.sources)
        self._plan.note(counts)
        await self._layouts.find()
        self._has_topics = True

    async def _retrying(self, attempt: Callable[[], Awaitable[None]]) -> None:
        reminder = Reminder(log)
        for pause in backoff(0.2, 3):
            try:
                return await attempt()
            except TRANSIENT_ERRORS as error:
                reminder.warn(f"waiting for Kafka at {', '.join(self._kafka.brokers)}: {error}")
                await asyncio.sleep(pause)

    async def _work(self, server: Server, config: Path) -> None:
        failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()

        def fail(error: BaseException) -> None:
            if not failure.done():
                failure.set_exception(error)

        app = self._app = make_app(
            self._kafka,
            self._topics.owners,
            self._duties,
            self._reader,
            self._plan,
            server.advertised_url,
            self._layouts.client_id,
            self.node.settings.data_dir,
            self._joined.set,
            fail,
        )

        async def run_faust() -> None:
            try:
                # Faust does not report a refusal. A join can also wait out a dead member's session.
                async with asyncio.timeout(_JOIN_SECONDS + 2 * self._kafka.session_timeout / 1000):
                    await app.start()
                    while not self._joined.is_set():
                        if app.crash_reason:
                            raise app.crash_reason
                        await asyncio.sleep(_POLL_SECONDS)
            except TRANSIENT_ERRORS as error:
                raise StartAgainError(
                    f"could not join the group {self._topics.workers_group}: {error!r}"
                ) from None
            await app.wait_until_stopped()
            raise app.crash_reason or ConnectionError("Faust has stopped")

        node = self.node
        chores = (
            node.access.run(),
            follow_files(self, config),
            Retention(node, self.shards).run(_FIRST_TRIM_SECONDS),
            watch_disk(node.settings.data_dir),
            self._broker_clock.run(),
            self._topics.keep_checking(),
            self._layouts.run(),
            keep_rolling(self._sender, self._topics),
            report_skew("if it is Kafka's that is wrong, set that right"),
        )
        tasks = [asyncio.create_task(job) for job in (run_faust(), self._follower.run(), *chores)]
        try:
            done, _ = await asyncio.wait([failure, *tasks], return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            self._reader.retire()
            await server.stop()
            await self._stop_duties()
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            with suppress(TimeoutError):
                await asyncio.wait_for(app.stop(), _LEAVE_SECONDS)

    async def _stop_duties(self) -> None:
        """Let each duty finish its batch and store its cursors. If Kafka is away, the last commit stands."""
        for duty in self._duties:
            duty.retire()
        self.node.log_grew.fire()
        try:
            async with asyncio.timeout(_STOP_SECONDS):
                for duty in self._duties:
                    await duty.idle.wait()
        except TimeoutError:
            log.warning("stopping without a last checkpoint; some alerts may be sent again")


@contextmanager
def _needing_kafka() -> Iterator[None]:
    try:
        yield
    except TRANSIENT_ERRORS:
        raise TailwatchError("unavailable", "Kafka does not answer") from None
