"""Fetch and decode, and no more. Arguments: BROKERS TOPIC PARTITIONS ALERTS"""

import sys

import uvloop
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from msgspec import Struct, json


class Wrapped(Struct, gc=False):
    """Connect's schema is skipped, and all of the payload is decoded."""

    payload: dict


async def read(brokers, topic, partitions, alerts):
    decode = json.Decoder(Wrapped).decode
    consumer = AIOKafkaConsumer(bootstrap_servers=brokers, auto_offset_reset="earliest")
    async with consumer, AIOKafkaProducer(bootstrap_servers=brokers, linger_ms=20) as producer:
        consumer.assign([TopicPartition(topic, number) for number in range(int(partitions))])
        while True:
            for records in (await consumer.getmany(timeout_ms=100)).values():
                for record in records:
                    envelope, event = decode(record.value).payload, record.headers[0][1]
                    if envelope and event.endswith(b"00"):
                        metadata = envelope["data"]["metadata"]
                        row = {
                            "event": event.decode(),
                            "id": metadata["id"],
                            "detail": metadata["resource_type"],
                        }
                        await producer.send(alerts, json.encode({"subscription": "decode", "row": row}))


if __name__ == "__main__":
    uvloop.run(read(*sys.argv[1:]))
