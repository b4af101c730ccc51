"""The topic by which any worker asks the sequencer to change something."""

import msgspec
from aiokafka import TopicPartition

from agents.clock import wall_clock
from agents.config.kafka import Kafka
from agents.host.base import COMMAND_SECONDS
from agents.host.registrar import Registrar
from agents.host.replaying import decide_replays
from agents.host.writer import LogWriter
from agents.kafka.clients import Message, consumer, offsets
from pipeline.commands import Command
from pipeline.replay import Replay
from tables.frames import Joiner, frames

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Command | Replay).decode
# Its sender has long given up on one that is older, and may since have asked for something else.
_STALE = 4 * COMMAND_SECONDS * 1000


def as_messages(command: Command | Replay) -> list[Message]:
    """Keyed by the command, since the frames of several senders may be interleaved."""
    return [(command.id.encode(), frame, ()) for frame in frames(_encode(command))]


class CommandReader:
    def __init__(self, kafka: Kafka, topic: str, writer: LogWriter, registrar: Registrar) -> None:
        self._kafka, self._partition = kafka, TopicPartition(topic, 0)
        self._writer, self._registrar = writer, registrar

    async def run(self) -> None:
        partition, joiners = self._partition, dict[bytes, Joiner]()
        async with consumer(self._kafka, partition) as client:
            available = await offsets(client, partition)
            stored = self._writer.node.replica.head.offsets.get(partition.topic, {}).get(0, 0)
            client.seek(partition, stored if available.start <= stored <= available.stop else available.start)
            while True:
                records = (await client.getmany(timeout_ms=1000)).get(partition, ())
                commands = []
                for record in records:
                    if packed := joiners.setdefault(record.key, Joiner(partition.topic)).add(record.value):
                        del joiners[record.key]
                        if record.timestamp > wall_clock() - _STALE:
                            commands.append(_decode(packed))
                if commands:
                    await self._decide(commands, records[-1].offset + 1)

    async def _decide(self, commands: list[Command | Replay], offset: int) -> None:
        """The offset moves last. After a crash, a replay that is decided again is a duplicate."""
        others = await decide_replays(self._writer, commands)
        async with self._writer.drafting() as draft:
            self._registrar.decide(draft, others)
            draft.read_up_to(self._partition.topic, 0, offset)
