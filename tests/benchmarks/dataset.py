"""The same records in a topic and in a file, with the facts from which their answers follow."""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from agents.files.dump import dump_line
from tests.benchmarks.facts import Fact, read_fact
from tests.benchmarks.records import PARTITIONS, generate

_RECORDS_AT_ONCE = 2000


@dataclass(frozen=True)
class Dataset:
    topic: str
    file: Path
    facts: list[Fact]
    value_bytes: int


def make_dataset(cluster, folder, count, start):
    topic = cluster.unique_name("outbox")
    cluster.create(topic, PARTITIONS)
    path, facts, value_bytes = folder / f"{topic}.jsonl", [], 0
    records = generate(count, start)
    with path.open("wb") as file:
        while batch := list(islice(records, _RECORDS_AT_ONCE)):
            cluster.send(topic, batch)
            for record in batch:
                # They are in time order already, so the file is one partition and needs no merging.
                file.write(dump_line(replace(record, topic=topic, partition=0, offset=len(facts))))
                facts.append(read_fact(record, len(facts)))
                value_bytes += len(record.value)
    return Dataset(topic, path, facts, value_bytes)
