"""Write generated traffic to a topic."""

import asyncio
from dataclasses import replace
from itertools import islice

from aiokafka import AIOKafkaProducer

from tailwatch.agents.kafka.admin import Admin, TopicSpec
from tailwatch.agents.kafka.clients import connection, stop_client
from tailwatch.config.kafka import Kafka
from tailwatch.tools.traffic.generator import Traffic
from tailwatch.tools.traffic.pacing import paced


async def produce(kafka: Kafka, traffic: Traffic, events: int | None) -> None:
    """Write `events` records at once. If that is None, write each record when its time comes, forever."""
    async with Admin(kafka) as admin:
        await admin.create_missing([TopicSpec(traffic.topic, traffic.partitions, {})])
    producer = AIOKafkaProducer(**connection(kafka), enable_idempotence=True, max_batch_size=512 * 1024)
    try:
        await producer.start()
        traffic = replace(traffic, partitions=len(await producer.partitions_for(traffic.topic)))
        async for records in paced(islice(traffic, events), live=events is None):
            sent = [
                await producer.send(
                    traffic.topic, each.value, each.key, each.partition, each.timestamp, list(each.headers)
                )
                for each in records
            ]
            await asyncio.gather(*sent)
    finally:
        await stop_client(producer)
