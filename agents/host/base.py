"""What the HTTP API, the sinks and the monitoring need of a host."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar, Literal

from tailwatch.agents.audit.trail import AuditTrail
from tailwatch.agents.host.letters import Letters, LocalLetters
from tailwatch.agents.host.node import Node
from tailwatch.agents.host.shards.runner import ShardRunner
from tailwatch.agents.host.vitals import SEQUENCER, DutyState, KafkaState, Vitals, shard_duty
from tailwatch.agents.sinks.base import Sink
from tailwatch.agents.sinks.kinds.insight import InsightSink
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.decoding.records import Record
from tailwatch.pipeline.log.entries import Answer
from tailwatch.pipeline.sequencing.commands import Command
from tailwatch.pipeline.sequencing.resubmission import Resubmission
from tailwatch.pipeline.sequencing.sequencer import Counts, Reject

if TYPE_CHECKING:
    from aiohttp.typedefs import Handler

COMMAND_SECONDS = 30


class Host(ABC):
    """A process that holds a replica and runs shards: the Faust worker, or the embedded host."""

    kind: ClassVar[Literal["serve", "worker"]]
    """The command that runs this kind of host."""

    def __init__(self, node: Node, audit: AuditTrail) -> None:
        self.node, self.audit = node, audit
        self.shards: dict[int, ShardRunner] = {}
        """The shards that are running in this process, by number."""
        self.shards_setting = node.settings.shards
        """What `shards` was set to at the start. The node's settings have the number that the data has."""
        self.use_sinks(node.sinks)

    @abstractmethod
    def unready(self) -> str | None:
        """Why it cannot serve, if it cannot."""

    @abstractmethod
    async def catch_up(self) -> None:
        """Wait until the replica has all that is in the log now."""

    @abstractmethod
    async def submit(self, commands: Sequence[Command | Resubmission]) -> None:
        """Hand commands to the sequencer."""

    async def ingest(
        self, records: Sequence[Record], counts: Counts | None = None, live: bool = False
    ) -> list[Reject]:
        """Append records to the log, and return those that were rejected. Only the embedded host can."""
        raise NotImplementedError

    def letters(self) -> Letters:
        """The dead letters, wherever this host keeps them."""
        return LocalLetters(self.node.replica.letters)

    def accepts_topic(self, topic: str | None) -> bool:
        """Whether a resubmitted record may say that it came from this topic."""
        return True

    def owner_of(self, shard: int) -> str | None:
        """The URL of the other worker that runs a shard."""
        return None

    def peers(self) -> Collection[str]:
        """The URLs of all other workers."""
        return ()

    def peer_routes(self) -> Mapping[str, "Handler"]:
        """The handlers, by path, of what only other workers may ask of this host."""
        return {}

    def duty_states(self) -> list[DutyState]:
        """The state of each duty. This default is for a host that does them all."""
        obstacle, shards = self.unready(), self.shards
        return [
            DutyState(SEQUENCER, "starting" if obstacle else "running", obstacle=obstacle),
            *(
                DutyState(shard_duty(number), "running" if number in shards else "starting")
                for number in range(self.node.settings.shards)
            ),
        ]

    def kafka_state(self) -> KafkaState | None:
        return None

    def progress(self) -> Mapping[str, Hashable]:
        """For each loop that should be moving now, a value that changes whenever it moves."""
        return {} if self.unready() else {SEQUENCER: self.node.replica.head.batch}

    @property
    def vitals(self) -> Vitals:
        return self.node.vitals

    @property
    def may_store_secrets(self) -> bool:
        return True

    def use_sinks(self, sinks: Mapping[str, Sink]) -> None:
        self.node.sinks = sinks
        for sink in sinks.values():
            sink.base_url = self._base_url
            if isinstance(sink, InsightSink):
                sink.host = self

    def _base_url(self) -> str | None:
        http = self.node.settings.http
        return http.public_url or (self.vitals.url if http.console else None)

    async def execute(self, command: Command) -> Answer:
        (answer,) = await self.execute_all([command])
        if answer.code:
            raise TailwatchError(answer.code, answer.message)
        return answer

    async def execute_all(self, commands: Sequence[Command | Resubmission]) -> list[Answer]:
        """Have the sequencer decide the commands in order. Returns once this replica has their effects."""
        awaited = self.node.awaited
        awaited |= {command.id: asyncio.get_running_loop().create_future() for command in commands}
        try:
            async with asyncio.timeout(COMMAND_SECONDS):
                await self.submit(commands)
                return [await awaited[command.id] for command in commands]
        except TimeoutError:
            message = "the sequencer did not answer; the change may yet be made"
            raise TailwatchError("unavailable", message) from None
        finally:
            for command in commands:
                del awaited[command.id]
