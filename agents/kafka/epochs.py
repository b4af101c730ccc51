"""Ask the brokers whether a partition can have been replaced while it was being read."""

import asyncio
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.client import ConnectionGroup

from tailwatch.agents.kafka.clients import TRANSIENT_ERRORS
from tailwatch.agents.kafka.protocol import TopicIdsRequest


class Epoch(NamedTuple):
    """A partition's topic id and leader epoch. While both stay the same, each offset keeps its record."""

    topic_id: str = ""
    """A topic that is recreated gets a new one. It is empty if the broker has none."""
    leader_epoch: int = -1
    """It rises with each new leader, and only a new leader can lack records that have been read."""


async def epochs(
    client: AIOKafkaConsumer, partitions: Collection[TopicPartition]
) -> dict[TopicPartition, Epoch]:
    """Ask each partition's leader for its epoch, since other brokers may not have heard of a change yet.

    A partition that does not exist is left out.
    """
    brokers = client._client
    led: dict[int, set[TopicPartition]] = defaultdict(set)
    for partition in partitions:
        leader = brokers.cluster.leader_for_partition(partition)
        led[brokers.get_random_node() if leader in (None, -1) else leader].add(partition)

    async def ask(node: int) -> dict[TopicPartition, Epoch]:
        request = TopicIdsRequest({partition.topic for partition in led[node]})
        # Use a second connection, so as not to queue behind a fetch that is waiting for records.
        response = await brokers.send(node, request, group=ConnectionGroup.COORDINATION)
        return {
            partition: Epoch(topic_id.hex if topic_id.int else "", epoch)
            for _, name, topic_id, _, described, *_ in response.topics
            for _, number, _, epoch, *_ in described
            if (partition := TopicPartition(name, number)) in led[node]
        }

    try:
        answers = await asyncio.gather(*map(ask, led))
    except NotImplementedError:
        return dict.fromkeys(partitions, Epoch())
    except TRANSIENT_ERRORS:
        brokers.force_metadata_update()
        raise
    return {partition: each for answer in answers for partition, each in answer.items()}
