"""Which worker should read which source partitions, as this worker last heard from Faust's group."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence

from aiokafka import TopicPartition

from tailwatch.runtime.signals import Signal


class ReadingPlan:
    """Passes the source topics' sizes to the group's assignor, and its decision to the sequencer."""

    def __init__(self, topics: Collection[str]) -> None:
        self._topics = topics
        self.sources: dict[str, int] = {}
        """The number of partitions of each source topic that exists, as this worker last saw them."""
        self.readers: dict[str, list[TopicPartition]] = {}
        """The partitions of each other worker, by its URL."""
        self.changed = Signal()
        self.ask_for_rebalance: Callable[[], None] = lambda: None
        self._dealt: dict[str, int] = {}

    def adopt(self, reading: Mapping[str, Mapping[str, Sequence[int]]], own_url: str) -> None:
        """Take the outcome of a rebalance: each worker's partitions by topic."""
        dealt = {
            url: sorted(TopicPartition(topic, number) for topic in topics for number in topics[topic])
            for url, topics in reading.items()
        }
        self._dealt = dict(Counter(each.topic for partitions in dealt.values() for each in partitions))
        self.readers = {url: partitions for url, partitions in dealt.items() if url != own_url}
        self.changed.fire()

    def note(self, counts: Mapping[str, int]) -> None:
        """Note how many partitions each topic has, and have new ones dealt out if there are other workers."""
        self.sources = {topic: counts[topic] for topic in self._topics if topic in counts}
        if self.readers and self.sources != self._dealt:
            self.ask_for_rebalance()


def by_topic(partitions: Collection[TopicPartition]) -> dict[str, list[int]]:
    grouped: dict[str, list[int]] = {}
    for topic, number in sorted(partitions):
        grouped.setdefault(topic, []).append(number)
    return grouped
