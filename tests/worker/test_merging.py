"""Partitions are merged by always taking the earliest head, until one that has more to come runs dry."""

from random import Random

from tailwatch.agents.worker.sequencing.busy_sources import BusyReader
from tailwatch.agents.worker.sequencing.sources import Queue
from tailwatch.config.kafka import Kafka
from tailwatch.pipeline.basics.times import LATEST
from tailwatch.pipeline.decoding.records import PlainRecord


def head_by_head(partitions, unfinished):
    merged, left = [], [list(records) for records in partitions]
    while any(left):
        heads = [
            (-1 if each[0].timestamp == LATEST else each[0].timestamp, n)
            for n, each in enumerate(left)
            if each
        ]
        _, number = min(heads)
        merged.append(left[number].pop(0))
        if not left[number] and unfinished[number]:
            break
    return merged


def test_it_takes_the_earliest_head_each_time():
    chance, kafka = Random(0), Kafka(brokers=["127.0.0.1:9092"])
    for _ in range(2000):
        times = [
            chance.choices([1, 2, 3, 4, 5, LATEST], k=chance.randint(1, 5))
            for _ in range(chance.randint(2, 4))
        ]
        partitions = [
            [PlainRecord(b"", timestamp=time, partition=number, offset=at) for at, time in enumerate(each)]
            for number, each in enumerate(times)
        ]
        unfinished = [chance.random() < 0.5 for _ in partitions]
        reader = BusyReader(None, kafka, 0)
        for number, records in enumerate(partitions):
            queue = reader._queues[number] = Queue(len(records), len(records) + unfinished[number])
            queue.records += records

        assert reader._merge() == head_by_head(partitions, unfinished)
