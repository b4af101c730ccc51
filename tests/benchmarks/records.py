"""The records that every contender reads. They are generated once, and cached."""

import zlib
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

from msgspec import msgpack
from msgspec.structs import replace

import tailwatch.tools.traffic
from tailwatch.pipeline.basics.times import HOUR
from tailwatch.pipeline.decoding.records import PlainRecord
from tailwatch.tools.traffic.generator import Traffic
from tests.benchmarks import facts, report
from tests.benchmarks.cache import cached_folder, digest
from tests.support.records import change

WORKSPACES, PARTITIONS = 1_000, 3
_START = 1_735_689_600_000  # 2025 begins. A fixed time in the past gives the same backlog in every run.
_RECORDS_PER_SECOND = 200
_CHUNK = 1000


class Records:
    """A smaller count gives a prefix of a larger one."""

    def __init__(self, count, resources):
        self.count, self.resources = count, resources
        sources = [
            *sorted(Path(tailwatch.tools.traffic.__file__).parent.glob("*.py")),
            __file__,
            facts.__file__,
        ]
        self.key = digest(resources, [Path(source).read_bytes() for source in sources])

    def __iter__(self):
        for number in range(0, self.count, _CHUNK):
            chunk = msgpack.decode(zlib.decompress((self._folder / f"{number}.records").read_bytes()))
            for value, key, headers, timestamp, partition in chunk:
                yield PlainRecord(value, key, list(map(tuple, headers)), timestamp, partition=partition)

    def facts(self, count):
        files = (self._folder / f"{number}.facts" for number in range(0, count, _CHUNK))
        chunks = (msgpack.decode(file.read_bytes(), type=list[facts.Fact]) for file in files)
        return list(islice(chain.from_iterable(chunks), count))

    @cached_property
    def _folder(self):
        return cached_folder(f"records-{self.key}-{self.count}", self._generate)

    def _generate(self, folder):
        report.progress(f"generating {self.count:,} records of {self.resources:,} resources")
        traffic = Traffic(
            0,
            self.resources,
            WORKSPACES,
            start=_START,
            rate=_RECORDS_PER_SECOND,
            partitions=PARTITIONS,
            linked=False,
        )
        records = islice(traffic, self.count)
        for number in range(0, self.count, _CHUNK):
            chunk = list(islice(records, _CHUNK))
            parts = [(each.value, each.key, each.headers, each.timestamp, each.partition) for each in chunk]
            (folder / f"{number}.records").write_bytes(zlib.compress(msgpack.encode(parts), 1))
            (folder / f"{number}.facts").write_bytes(msgpack.encode(list(map(facts.read_fact, chunk))))


def sentinels(time, name="sentinel"):
    """For each partition, a resource that passes the filter."""
    return [
        replace(
            change(
                f"{name}-{partition}",
                {"pending_updates": pending},
                workspace="sentinels",
                kind="sentinel",
                time=time,
                id=f"{name}-{partition}-{pending}-00",
            ),
            partition=partition,
        )
        for partition in range(PARTITIONS)
        for pending in (0, 99)
    ]


def closing_sentinels(count):
    """Late enough to close every window and to pass every deadline."""
    return sentinels(_START + count * 1000 // _RECORDS_PER_SECOND + 2 * HOUR)
