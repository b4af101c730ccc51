"""Records in a topic, with the history from which their answers follow."""

from functools import cache, cached_property
from itertools import chain, islice
from zlib import crc32

from tests.benchmarks import report
from tests.benchmarks.facts import read_fact
from tests.benchmarks.history import History
from tests.benchmarks.records import WORKSPACES, closing_sentinels


@cache
def _history(records, count):
    return History([*records.facts(count), *map(read_fact, closing_sentinels(count))])


class Dataset:
    def __init__(self, cluster, records, count, partitions):
        self.records, self.count, self._partitions = records, count, partitions
        self._cluster, self._sentinels = cluster, closing_sentinels(count)

    @property
    def history(self):
        """It is the same for any number of partitions."""
        return _history(self.records, self.count)

    @cached_property
    def topic(self):
        """One that an earlier run kept is used again."""
        cluster, name = self._cluster, f"benchmark-input-{self.records.key}-{self.count}-{self._partitions}"
        if cluster.size(name) == self.count + len(self._sentinels):
            return name
        topic = name if cluster.keeps_input else cluster.unique_name("input")
        cluster.delete(topic)
        cluster.create(topic, self._partitions, retention_ms="-1")
        report.progress(f"writing {self.count:,} records to {topic}")
        keyed = ((crc32(each.key), each) for each in islice(self.records, self.count))
        records = chain(keyed, ((each.partition, each) for each in self._sentinels))
        cluster.load(topic, ((number % self._partitions, each) for number, each in records))
        return topic

    def describe(self):
        changes = self.history.changes[: -len(self._sentinels)]
        operations = [change.operation for change in changes]
        sizes = sorted(len(each.value) for each in islice(self.records, 10_000) if b"metadata" in each.value)
        return (
            f"Input: {self.count:,} records: {operations.count('created'):,} create, "
            f"{operations.count('updated'):,} update, {operations.count('deleted'):,} delete, and "
            f"{self.count - len(changes):,} are redeliveries. {len({each.id for each in changes}):,} "
            f"resources, {WORKSPACES:,} workspaces, {self._partitions} partitions. "
            f"Deletes apart, a value has {sizes[0]:,} to {sizes[-1]:,} bytes, "
            f"and {sum(sizes) / len(sizes):,.0f} on average."
        )
