"""The topic by which any worker asks the sequencer to change something."""

import msgspec
from aiokafka import TopicPartition

from tailwatch.agents.host.base import COMMAND_SECONDS
from tailwatch.agents.host.sequencing.registrar import Registrar
from tailwatch.agents.kafka.clients import Message, consumer, offsets
from tailwatch.config.kafka import Kafka
from tailwatch.pipeline.sequencing.commands import Command
from tailwatch.pipeline.sequencing.resubmission import Resubmission
from tailwatch.runtime.clock import wall_clock
from tailwatch.tables.log.replica import Replica
from tailwatch.tables.storage.frames import Joiner, frames

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Command | Resubmission).decode
# An older command is dropped. Its sender has given up, and may since have asked for something else.
_STALE = 4 * COMMAND_SECONDS * 1000


def as_messages(command: Command | Resubmission) -> list[Message]:
    """Split a command into frames, keyed by its id, since several senders' frames may be interleaved."""
    return [(command.id.encode(), frame, ()) for frame in frames(_encode(command))]


class CommandReader:
    """Reads the commands topic from the log's stored offset, and has the registrar decide each one."""

    def __init__(self, kafka: Kafka, topic: str, replica: Replica, registrar: Registrar) -> None:
        self._kafka, self._partition = kafka, TopicPartition(topic, 0)
        self._replica, self._registrar = replica, registrar

    async def run(self) -> None:
        partition, joiners = self._partition, dict[bytes, Joiner]()
        async with consumer(self._kafka, partition) as client:
            available = await offsets(client, partition)
            stored = self._replica.head.offsets.get(partition.topic, {}).get(0, 0)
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
                    await self._registrar.decide(commands, (partition.topic, 0, records[-1].offset + 1))
