"""What Kafka's cleaner does to our topics, on a broker that runs it several times a second."""

import asyncio
import shutil
from contextlib import closing, suppress
from uuid import uuid4

import pytest
from aiokafka import TopicPartition
from aiokafka.record.memory_records import MemoryRecords

from tailwatch.agents.host.node import Node
from tailwatch.agents.kafka.admin import Admin
from tailwatch.agents.kafka.clients import consumer, offsets, read_range
from tailwatch.agents.worker.follower import Follower
from tailwatch.agents.worker.sequencing.log_writer import KafkaLogWriter
from tailwatch.agents.worker.topics import Topics as WorkerTopics
from tailwatch.agents.worker.transactions import fence
from tailwatch.config.kafka import Kafka
from tailwatch.config.settings import Settings
from tailwatch.pipeline.access.grants import Grants
from tailwatch.pipeline.basics.times import DAY
from tailwatch.pipeline.decoding.records import PlainRecord
from tailwatch.pipeline.log.revisions import Revision
from tailwatch.pipeline.sequencing.sequencer import Draft, SequencerSettings
from tailwatch.runtime.clock import wall_clock
from tailwatch.tables.storage.formats import FORMAT
from tests.support.broker import LocalKafka
from tests.support.insight_site import RIGHTS, client_of, new_event, proposal
from tests.support.processes import eventually
from tests.support.site import KafkaSite
from tests.support.topics import Topics

pytestmark = pytest.mark.kafka

EAGER = {
    "log.cleaner.backoff.ms": "100",
    "log.retention.check.interval.ms": "200",
    "log.initial.task.delay.ms": "0",
    "log.segment.delete.delay.ms": "0",
}


@pytest.fixture(scope="module")
def kafka():
    with LocalKafka(settings=EAGER) as kafka:
        kafka.start()
        yield kafka


@pytest.fixture
def topics(kafka):
    with closing(Topics(kafka.address)) as topics:
        yield topics


def batches_on_disk(kafka, topic):
    """Whether each is a control batch, and its records."""
    while True:
        with suppress(FileNotFoundError):  # the cleaner has replaced a segment
            segments = [MemoryRecords(path.read_bytes()) for path in kafka.partition_files(topic)]
            batches = (batch for each in segments for batch in iter(each.next_batch, None))
            return [(batch.is_control_batch, list(batch)) for batch in batches]


def test_an_empty_control_batch_is_passed_over(kafka, topics):
    name, settings = f"t{uuid4().hex[:12]}", Kafka(brokers=[kafka.address])
    topics.create(name, cleanup_policy="compact", max_compaction_lag_ms="100", delete_retention_ms="0")

    async def take_over_in_mid_transaction():
        """The marker that aborts it is then all that the partition has of the producer's last epoch."""
        async with fence(settings, name, {}) as first:
            await first._producer.begin_transaction()
            await first._producer.send_and_wait(name, b"aborted", b"key")
            async with fence(settings, name, {}):
                pass

    def has_an_empty_marker():
        topics.send(name, [PlainRecord(b"new", b"key")])
        return (True, []) in batches_on_disk(kafka, name)

    async def read():
        partition = TopicPartition(name, 0)
        async with consumer(settings, partition) as client:
            wanted = await offsets(client, partition)
            return {each.value async for some in read_range(client, partition, wanted) for each in some}

    topics.run(take_over_in_mid_transaction())
    eventually(has_an_empty_marker)
    assert topics.run(read()) == {b"new"}


def test_forgotten_text_leaves_the_brokers_disk_while_the_topics_are_quiet(kafka, topics, tmp_path):
    secret = uuid4().hex
    with closing(KafkaSite(tmp_path, topics)) as site:
        insights, state, commands = (
            f"{site.prefix}.{name}" for name in ("insights", "state-changelog", "commands")
        )
        topics.create(insights, cleanup_policy="compact", max_compaction_lag_ms="3000")
        topics.create(state, 2, cleanup_policy="compact", max_compaction_lag_ms="3000")
        topics.create(commands, retention_ms="3000", message_timestamp_type="LogAppendTime")

        def holders():
            return {
                topic
                for topic in topics.names()
                for _, records in batches_on_disk(kafka, topic)
                if any(secret.encode() in (record.value or b"") for record in records)
            }

        site.set_grants(**RIGHTS)
        site.start(1)
        alice = client_of(site, "alice")
        kept = alice.insights.propose(proposal("kept", new_event(site)))
        gone = alice.insights.propose(proposal("gone", new_event(site), statement=secret))
        topics.send(state, [PlainRecord(bytes([FORMAT]) + secret.encode(), b"k~text", partition=1)])
        assert holders() >= {insights, state}

        alice.insights.forget(gone.insight_id)
        topics.send(state, [PlainRecord(None, b"k~text", partition=1)])
        site.until(lambda: not holders())

        site.services[0].stop()
        shutil.rmtree(tmp_path / "var-0")
        site.start(1)
        history = client_of(site, "alice").insights.history
        assert [each.statement for each in history(kept.insight_id)] == ["Hosts were deleted."]
        assert [each.statement for each in history(gone.insight_id)] == [None, None]


def test_a_follower_that_was_long_away_drops_an_insight_whose_deletion_is_gone(kafka, topics, tmp_path):
    table = {"brokers": [kafka.address], "prefix": f"t{uuid4().hex[:12]}"}
    writing, following = (
        Settings.model_validate({"kafka": table, "data_dir": tmp_path / name}) for name in ("a", "b")
    )
    ours = WorkerTopics(writing)
    topics.create(
        ours.insights, cleanup_policy="compact", max_compaction_lag_ms="100", delete_retention_ms="0"
    )

    def revision(name):
        insight = {"insightId": name, "revision": 1, "globalSeq": 1, "status": "proposed", "subject": None}
        return (
            name,
            1,
            Revision(insight | {"evidenceEventIds": [], "namespace": "n"}, 0, Grants(), [], [], ""),
        )

    def is_compacted_away():
        topics.send(ours.insights, [PlainRecord(None, b"p")])
        batches = batches_on_disk(kafka, ours.insights)
        return not any(b"expired" in record.key for _, records in batches for record in records)

    async def run():
        async with Admin(writing.kafka) as admin:
            await admin.create_missing(ours.specs)
        sequencer, away = Node(writing, {}, "scratch"), Node(following, {}, "scratch")
        follower = Follower(away, following.kafka, ours)
        async with fence(writing.kafka, "sequencer", {}) as transactions:

            async def write_yesterday(*revisions):
                draft = Draft(sequencer.replica, SequencerSettings(), wall_clock() - DAY)
                draft.revisions += revisions
                await KafkaLogWriter(sequencer, ours, transactions).commit(draft)

            async def followed():
                while away.replica.head != sequencer.replica.head:
                    await follower.catch_up()
                return [name for name in ("expired", "kept") if away.replica.insights.revision(name, 1)]

            await write_yesterday(revision("expired"), revision("kept"))
            before = await followed()
            await write_yesterday(("expired", 1, None))
            await asyncio.to_thread(eventually, is_compacted_away)
            after = await followed()
        await sequencer.close()
        await away.close()
        return before, after

    assert asyncio.run(run()) == (["expired", "kept"], ["kept"])
