"""Partitions are merged by always taking the earliest head, until one that has more to come runs dry."""

from random import Random

import pytest
from aiokafka import TopicPartition

from tailwatch.agents.worker.reading.fetches import Fetch
from tailwatch.agents.worker.sequencing import sources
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


@pytest.mark.parametrize("at_once", [1, 2, 1000])
def test_it_takes_the_earliest_head_each_time(monkeypatch, at_once):
    monkeypatch.setattr(sources, "_MERGED_AT_ONCE", at_once)
    monkeypatch.setattr(sources, "_LEAST_FROM_A_QUEUE", at_once)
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

        merged = []
        while reader._can_merge():
            merged += (some := reader._merge())
            assert 0 < len(some) <= at_once * len(partitions)
        assert merged == head_by_head(partitions, unfinished)


class PrefetchingFeed:
    """Like a consumer, it first hands over a fetch that was made some time ago, and then newer ones."""

    is_spread = False

    def __init__(self, *fetches):
        self.fetches = list(fetches)

    async def open(self, offsets):
        pass

    async def ends(self, partitions):
        return dict.fromkeys(partitions, 2)

    async def take(self, partitions, wait_ms):
        return {partitions[0]: self.fetches.pop(0)}


@pytest.mark.anyio
@pytest.mark.parametrize(("end_when_fetched", "taken"), [(1, 2), (2, 1)])
async def test_an_old_fetch_is_topped_up_unless_it_was_part_of_a_backlog(end_when_fetched, taken):
    old, new = (PlainRecord(b"", timestamp=1, offset=offset) for offset in (0, 1))
    feed = PrefetchingFeed(Fetch([old], 1, end_when_fetched), Fetch([new], 2, 2))
    reader = BusyReader(feed, Kafka(brokers=["127.0.0.1:9092"]), 0)
    await reader.open([TopicPartition("source", 0)], {})
    await reader.read()
    assert reader._merge() == [old, new][:taken]
