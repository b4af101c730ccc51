"""Source topics that are recreated, truncated or overtaken by retention."""

import signal
from contextlib import closing

import pytest
from aiokafka import TopicPartition
from msgspec.structs import replace

from tailwatch.agents.kafka.clients import consumer
from tailwatch.agents.kafka.epochs import epochs
from tailwatch.agents.worker.sequencing.resuming import Resumption
from tailwatch.config.kafka import Kafka
from tailwatch.pipeline.decoding.records import PlainRecord
from tailwatch.pipeline.log.entries import Head, TopicMarks
from tailwatch.pipeline.sequencing.sequencer import Draft, SequencerSettings, Sighting
from tailwatch.runtime.clock import wall_clock
from tests.properties.in_memory import EmptyInventory
from tests.support.records import change, wrap
from tests.support.site import KafkaSite
from tests.support.topics import Topics
from tests.upstream.records import heartbeats
from tests.worker.deployment import IDS

pytestmark = pytest.mark.kafka


def changes(name, count):
    return [change(f"{name}-{number}") for number in range(count)]


def ids(name, count):
    return [{"id": f"{name}-{number}"} for number in range(count)]


def without_id(resource):
    """A delete, known only by its place in the topic."""
    return PlainRecord(wrap({}), wrap(resource), [("operation", b"deleted")], wall_clock())


@pytest.fixture
def topics(broker):
    with closing(Topics(broker.address)) as topics:
        yield topics


@pytest.mark.parametrize("count", [3, 10, 25])
def test_a_topic_that_is_recreated_while_the_worker_is_stopped_is_read_whole(deployment, count):
    deployment.topics.create(deployment.source)
    deployment.send(*changes("old", 10))
    deployment.configure(IDS)
    worker = deployment.start()
    worker.until(lambda: len(deployment.rows("ids")) == 10)
    assert worker.stop() == 0

    deployment.topics.recreate(deployment.source)
    deployment.send(*changes("new", count))
    deployment.start().until(lambda: {"id": f"new-{count - 1}"} in deployment.rows("ids"))
    assert deployment.rows("ids") == ids("old", 10) + ids("new", count)
    (letter,) = deployment.dead_letters()
    assert b"gap: the topic was recreated" in dict(letter.headers)["tailwatch.cause"]


def test_a_running_worker_keeps_the_order_and_tells_records_without_ids_apart(deployment):
    deployment.topics.create(deployment.source)
    deployment.send(without_id("old"), *changes("old", 9))
    deployment.configure(IDS)
    worker = deployment.start()
    worker.until(lambda: len(deployment.rows("ids")) == 10)

    worker.signal(signal.SIGSTOP)  # so that its next fetch, at offset 10, finds records of the new topic
    deployment.topics.recreate(deployment.source)
    deployment.send(without_id("new"), *changes("new", 24))
    worker.signal(signal.SIGCONT)
    worker.until(lambda: len(deployment.rows("ids")) == 35)
    assert deployment.rows("ids")[10:] == [{"id": "new"}, *ids("new", 24)]


def test_the_status_tells_of_it_also_after_a_restart(topics, tmp_path):
    with closing(KafkaSite(tmp_path, topics)) as site:
        site.start(1)
        topics.recreate(site.source)
        site.send(change("new"))
        site.restart()
        (warning,) = site.api("ops").request("GET", "/v1/status").body["warnings"]
        assert f"A gap was found in {site.source}" in warning
        assert "the topic was recreated, and is read from its beginning" in warning


def test_the_status_names_the_outbox_mode_until_the_first_event(topics, tmp_path):
    with closing(KafkaSite(tmp_path, topics)) as site:
        beats = f"{site.prefix}-beats"
        topics.create(beats)
        topics.send(beats, heartbeats(wall_clock() - 3000, wall_clock()))
        site.configure(f'heartbeat_topic = "{beats}"')
        super(KafkaSite, site).start(1)

        def advice():
            warnings = site.api("ops").request("GET", "/v1/status").body["warnings"]
            return [each for each in warnings if "`storage.outbox-mode: none`: set that to `wal`" in each]

        site.until(advice)
        topics.send(site.source, [change("first")])
        site.until(lambda: not advice())


class Source:
    """A topic of two partitions, and where a sequencer would resume it."""

    def __init__(self, topics, name):
        self.topics, self.name, self.inventory = topics, name, EmptyInventory()
        self.partitions = [TopicPartition(name, 0), TopicPartition(name, 1)]
        topics.create(name, 2)

    def resume(self, offsets, marks=None, clock=0, expendable=()):
        head = Head(clock=clock, offsets={self.name: offsets}, topics={self.name: marks} if marks else {})

        async def work_out():
            async with consumer(Kafka(brokers=[self.topics.address]), *self.partitions) as client:
                found = Resumption(
                    client, head, lambda: Draft(self.inventory, SequencerSettings(), wall_clock())
                )
                await found.work_out(await epochs(client, self.partitions), expendable)
                return found

        found = self.topics.run(work_out())
        return found.offsets[self.name], found.marks[self.name], [cause for _, cause in found.gaps]


@pytest.fixture
def source(deployment):
    source = Source(deployment.topics, deployment.source)
    deployment.send(*changes("a", 25))
    return source


def test_a_partition_that_was_truncated_and_has_grown_again_is_noticed(source):
    _, marks, _ = source.resume({0: 0, 1: 0})
    tenth = source.topics.read(source.name)[9]
    intact = replace(marks, last_read={0: (9, tenth.timestamp)})
    assert source.resume({0: 10, 1: 0}, intact) == ({0: 10, 1: 0}, intact, [])

    for offset, last_read in [(10, (9, tenth.timestamp - 1)), (30, (29, 0))]:
        offsets, after, (cause,) = source.resume({0: offset, 1: 0}, replace(marks, last_read={0: last_read}))
        assert (offsets, after.generation, after.last_read) == ({0: 0, 1: 0}, 1, {})
        assert (
            f"truncated or recreated, and is read from its beginning; whatever it held from offset {offset}"
            in cause
        )


def test_an_offset_of_format_1_is_judged_by_the_records_before_it(source):
    records = source.topics.read(source.name)
    before, after = records[0].timestamp - 1, records[9].timestamp
    assert source.resume({0: 10, 1: 0}, clock=after)[::2] == ({0: 10, 1: 0}, [])
    offsets, marks, (cause,) = source.resume({0: 10, 1: 0}, clock=before)
    assert (offsets, bool(marks.id)) == ({0: 0, 1: 0}, True)
    assert "truncated or recreated" in cause

    # The clock may lag behind what was read, but then the ids are known.
    read = Draft(source.inventory, SequencerSettings(), wall_clock())
    read.add(records[:10])
    seen = {each.id_hash: Sighting(1, after, 0, each.place) for each in read.accepted}
    source.inventory.sighting, source.inventory.sightings = seen.get, lambda _: seen
    assert source.resume({0: 10, 1: 0}, clock=before)[::2] == ({0: 10, 1: 0}, [])


def test_what_retention_took_from_a_new_topic_or_partition_is_named(source):
    source.topics.delete_records(source.name, 4)
    removed = "gap: Kafka removed offsets 0 to 3 before they were read"
    assert source.resume({1: 0})[::2] == ({0: 4, 1: 0}, [removed])
    offsets, _, causes = source.resume({0: 10, 1: 0, 2: 7}, TopicMarks(id="another"))
    assert (offsets, causes[-1]) == ({0: 4, 1: 0, 2: 0}, removed)


def test_a_recreated_heartbeat_topic_is_read_from_its_beginning_and_is_no_gap(source):
    offsets, marks, causes = source.resume({0: 10, 1: 0}, TopicMarks(id="another"), expendable=[source.name])
    assert (offsets, marks.gap, causes) == ({0: 0, 1: 0}, "", [])
