"""Look at the first records of a topic or a dump, for `tailwatch init`."""

import asyncio
from contextlib import suppress
from itertools import islice
from pathlib import Path

import msgspec

from tailwatch.agents.host.registries import Registries
from tailwatch.cli.support.options import refusal
from tailwatch.config.document import validate
from tailwatch.config.kafka import Kafka
from tailwatch.config.sources import SourcesFile
from tailwatch.files.bare_values import reader_for
from tailwatch.files.merge import read_files
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.decoding.decoder import decode
from tailwatch.pipeline.decoding.records import PlainRecord, UnreadableError
from tailwatch.runtime.clock import wall_clock
from tailwatch.tools.guessing import Guess, guess

_RECORDS = 500
_SECONDS = 20


def guess_source(
    kafka: Kafka | None, topic: str | None, dump: Path | None, registry: str | None, workspace: str | None
) -> tuple[Guess | None, str | None]:
    """Return the guess, or None if the records are Kessel's, and the records' topic."""
    if dump is not None:
        # A bare value gets the empty topic, and keeps all its fields, whatever their names.
        records = list(islice(read_files([str(dump)], wall_clock(), read=reader_for("")), 20 * _RECORDS))
        topic = topic or next((record.topic for record in records if record.topic), None)
        records = [record for record in records if not record.topic or record.topic == topic][:_RECORDS]
    elif kafka is None or topic is None:
        raise refusal("--topic needs --brokers")
    else:
        records = asyncio.run(_first_records(kafka, topic))
    for record in records:
        with suppress(UnreadableError):
            if decode(record, "kessel"):
                return None, topic
    if kafka and topic is None:
        raise refusal("the dump does not say what its topic is; add --topic")
    given = {key: value for key, value in (("topic", topic), ("registry", registry)) if value}
    probe = validate(
        SourcesFile, {"sources": {"new": {"format": "json", "type": "new", **given}}}, Path("init")
    )
    sources = probe.built_sources()
    Registries(probe, sources).wait_for(records)
    name = topic.rpartition(".")[2] if topic else dump.name.partition(".")[0] if dump else ""
    found = guess(records, sources[probe.route_of("new")], name, workspace)
    return found._replace(table={"format": ""} | given | found.table), topic


async def _first_records(kafka: Kafka, topic: str) -> list[PlainRecord]:
    from aiokafka import TopicPartition

    from tailwatch.agents.kafka.admin import Admin
    from tailwatch.agents.kafka.clients import TRANSIENT_ERRORS, consumer

    records: list[PlainRecord] = []
    try:
        async with asyncio.timeout(_SECONDS), Admin(kafka) as admin:
            partitions = [
                TopicPartition(topic, n) for n in range((await admin.partition_counts()).get(topic, 0))
            ]
            if not partitions:
                raise refusal(f"the topic {topic} is missing, or not permitted")
            async with consumer(kafka, *partitions) as client:
                ends = await client.end_offsets(partitions)
                for partition, start in (await client.beginning_offsets(partitions)).items():
                    client.seek(partition, start)
                while len(records) < _RECORDS and [
                    p for p in partitions if await client.position(p) < ends[p]
                ]:
                    for some in (await client.getmany(timeout_ms=200, max_records=_RECORDS)).values():
                        records += (msgspec.convert(each, PlainRecord, from_attributes=True) for each in some)
    except TRANSIENT_ERRORS as error:
        advice = "for a cluster with TLS or a login, dump some records and pass --dump"
        raise TailwatchError(
            "unavailable", f"cannot read {topic} ({type(error).__name__}); {advice}"
        ) from None
    return records
