"""Readers on other workers give the sequencer what it would have read itself, whatever becomes of them."""

import asyncio
import signal
from contextlib import AsyncExitStack, asynccontextmanager, closing
from types import SimpleNamespace
from uuid import uuid4

import aiohttp
import pytest
from aiohttp import web
from aiokafka import TopicPartition
from msgspec.structs import replace

from tailwatch.agents.host.registries import Registries
from tailwatch.agents.host.vitals import Vitals
from tailwatch.agents.kafka.clients import consumer
from tailwatch.agents.worker.reading import feed as feeding
from tailwatch.agents.worker.reading import link
from tailwatch.agents.worker.reading.plan import ReadingPlan
from tailwatch.agents.worker.reading.reader import Reader
from tailwatch.agents.worker.sequencing.busy_sources import BusyReader
from tailwatch.config.settings import Settings
from tailwatch.pipeline.decoding.records import PlainRecord
from tailwatch.pipeline.log.entries import Event
from tailwatch.pipeline.sequencing.sequencer import Draft
from tailwatch.runtime.clock import wall_clock
from tailwatch.tables.state.scratch import Scratch
from tests.monitoring.scraping import scrape
from tests.support.api import Api, free_port
from tests.support.records import change, delete, padded
from tests.support.topics import Topics
from tests.worker.deployment import IDS

pytestmark = [pytest.mark.kafka, pytest.mark.anyio]
KEY = b"k" * 32


class Rig:
    """A sequencer's feed and merge, with partitions 0 and 1 dealt to a reader, and partition 2 its own."""

    def __init__(self, topics, tables):
        self.topics, self.tables, self.topic = topics, tables, f"t{uuid4().hex[:12]}"
        topics.create(self.topic, 3)
        self.node, self.readers_node = self.make_node(), self.make_node()
        self.events, self.rejects, self.time = [], [], wall_clock() - 10_000
        self.delay = 0

    def make_node(self, key=KEY, **more):
        kafka = {"brokers": [self.topics.address], "source_topics": [self.topic]}
        settings = Settings.model_validate({"policy": "unused.toml", "kafka": kafka, **more})
        sequencing = settings.for_sequencer()
        return SimpleNamespace(
            settings=settings,
            sequencing=sequencing,
            registries=Registries(settings, sequencing.sources),
            vitals=Vitals(),
            replica=SimpleNamespace(head=SimpleNamespace(key=key)),
        )

    async def send(self, *records):
        """Each record goes to the next partition, a millisecond after the last."""
        placed = [replace(each, partition=n % 3, timestamp=self.time + n) for n, each in enumerate(records)]
        self.time += len(records)
        await asyncio.to_thread(self.topics.send, self.topic, placed)

    async def stream(self, fetches):
        async for fetch in fetches:
            await asyncio.sleep(self.delay)
            yield fetch

    @asynccontextmanager
    async def running(self):
        kafka, partitions = self.node.settings.kafka, [TopicPartition(self.topic, n) for n in range(3)]
        self.reader, app, port = Reader(self.readers_node, kafka), web.Application(), free_port()
        app.router.add_get(link.PATH, self.reader.answer)
        runner, plan = web.AppRunner(app, shutdown_timeout=0.1), ReadingPlan([self.topic])
        self.url = f"http://127.0.0.1:{port}"
        plan.adopt({self.url: {self.topic: [0, 1]}}, "here")
        async with AsyncExitStack() as stack:
            await runner.setup()
            stack.push_async_callback(runner.cleanup)
            await web.TCPSite(runner, "127.0.0.1", port).start()
            client = await stack.enter_async_context(consumer(kafka, *partitions))
            asker = await stack.enter_async_context(consumer(kafka))
            self.feed = feeding.SpreadFeed(self.node, plan, client, asker)
            group = await stack.enter_async_context(asyncio.TaskGroup())
            for job in (self.reader.run(self.stream), self.feed.keep_connected()):
                stack.callback(group.create_task(job).cancel)
            self.merge = BusyReader(self.feed, kafka, 0)
            await self.merge.open(partitions, {})
            yield

    async def until(self, look):
        async with asyncio.timeout(60):
            while not look():
                if await self.merge.read():
                    draft = Draft(self.tables, self.node.sequencing, wall_clock())
                    self.merge.fill(draft)
                    batch = draft.batch()
                    self.tables.append(batch, draft.accepted)
                    self.events += [each.resource.id for each in batch.entries if type(each) is Event]
                    self.rejects += [each.record.value for each in draft.rejects]

    async def passes(self, count):
        """Send so many changes, and check that they come out once each, in the order of their times."""
        before = len(self.events)
        names = [f"r{before + number}" for number in range(count)]
        await self.send(*map(change, names))
        await self.until(lambda: len(self.events) >= before + count)
        assert self.events[before:] == names


@pytest.fixture
def rig(broker):
    with closing(Topics(broker.address)) as topics, closing(Scratch()) as tables:
        yield Rig(topics, tables)


async def test_a_slow_reader_is_not_overtaken(rig, monkeypatch):
    monkeypatch.setattr(feeding, "_PATIENCE_SECONDS", 60)
    async with rig.running():
        await rig.passes(1500)
        rig.delay = 0.2
        await rig.passes(9)
        await rig.send(delete("r0"), PlainRecord(b"{"))
        await rig.until(lambda: rig.rejects)
    assert (rig.events[1509:], rig.rejects) == (["r0"], [b"{"])
    assert (rig.readers_node.vitals.records_read, rig.node.vitals.records_read) == (1008, 503)


async def test_a_frozen_reader_is_given_up_and_used_again_once_it_works(rig):
    async with rig.running():
        await rig.until(lambda: rig.reader.partitions)
        await rig.passes(9)
        rig.delay = 1.5
        await rig.passes(9)
        assert rig.node.vitals.records_read >= 12
        rig.delay = 0
        await rig.until(lambda: rig.reader.partitions and len(rig.feed.own_partitions) == 1)
        before = rig.readers_node.vitals.records_read
        await rig.passes(9)
        assert (rig.readers_node.vitals.records_read - before, rig.feed.faults()) == (6, [])
        rig.reader.retire()
        await rig.passes(9)


@pytest.mark.parametrize(
    ("difference", "cause"),
    [
        ({"key": b"another"}, "has closed the connection"),
        ({"sources": {"pods": {"format": "json", "topic": "pods", "type": "pod"}}}, "or other sources"),
    ],
)
async def test_a_reader_that_could_give_another_log_is_not_used(rig, difference, cause):
    rig.readers_node = rig.make_node(**difference)
    async with rig.running():
        await rig.passes(9)
        await rig.until(rig.feed.faults)
        assert cause in rig.feed.faults()[0] and rig.readers_node.vitals.records_read == 0


async def test_a_reader_runs_only_so_far_ahead(rig, monkeypatch):
    monkeypatch.setattr(feeding, "_PATIENCE_SECONDS", 60)
    monkeypatch.setattr(feeding, "budget", lambda: SimpleNamespace(fetch=60_000))
    async with rig.running():
        for wave in range(4):
            await rig.send(*(padded(f"{wave}-{number}", 11_000) for number in range(3)))
            await asyncio.sleep(0.05)
        assert rig.readers_node.vitals.records_read < 8
        await rig.until(lambda: len(rig.events) == 12)


def test_the_sequencers_own_fetch_of_a_declared_source_is_left_for_the_draft_to_decode():
    logs = {"format": "json", "topic": "logs", "type": "line", "id": "{code}"}
    kafka = {"brokers": ["unused:9092"], "source_topics": ["kessel"]}
    settings = Settings.model_validate({"policy": "unused.toml", "kafka": kafka, "sources": {"logs": logs}})
    feed = feeding.SpreadFeed(
        SimpleNamespace(sequencing=settings.for_sequencer(), vitals=Vitals()), None, None, None
    )
    line = PlainRecord(b'{"code":"a"}', None, (), 1000, "logs", 0, 0)

    assert feed._prepared(TopicPartition("logs", 0), [line]) == [line]


async def test_what_was_overheard_cannot_be_read_or_played_again(rig, monkeypatch):
    overheard, next_bytes = [], link._next_bytes

    async def overhear(socket):
        overheard.append((type(socket), await next_bytes(socket)))
        return overheard[-1][1]

    monkeypatch.setattr(link, "_next_bytes", overhear)
    async with rig.running():
        await rig.until(lambda: rig.reader.partitions)
        await rig.passes(3)
        assert not any(rig.topic.encode() in message for _, message in overheard)
        to_the_reader = [message for kind, message in overheard if kind is web.WebSocketResponse]
        async with aiohttp.ClientSession() as session, session.ws_connect(rig.url + link.PATH) as socket:
            for message in to_the_reader[:2]:
                await socket.send_bytes(message)
            assert len([message async for message in socket]) == 1  # only its random number


@pytest.mark.slow
def test_workers_share_the_reading_of_new_partitions_and_lose_nothing_with_a_reader(deployment):
    def send(partitions):
        names = [f"r{len(sent) + number}" for number in range(partitions)]
        deployment.send(*(replace(change(name), partition=number) for number, name in enumerate(names)))
        sent.extend(names)

    def all_arrive():
        first.until(lambda: len(deployment.rows("ids")) >= len(sent))
        assert sorted(row["id"] for row in deployment.rows("ids")) == sorted(sent)

    sent = []
    deployment.topics.create(deployment.source, 2)
    deployment.configure(IDS, shards=1)
    first = deployment.start("var-1", TAILWATCH_METRICS_LISTEN="127.0.0.1:0")
    first.until_logged("sequencing")
    second = deployment.start("var-2", TAILWATCH_METRICS_LISTEN="127.0.0.1:0")
    second.until_logged(f"reading {deployment.source} partitions")
    deployment.topics.add_partitions(deployment.source, 6)
    second.until(lambda: scrape(second.metrics_url()).get("tailwatch_source_partitions", 0) > 2)
    send(6)
    all_arrive()
    assert scrape(second.metrics_url())["tailwatch_source_records_read_total"] > 2
    url = second.log.partition("listening on ")[2].split()[0]
    assert Api(url).request("GET", link.PATH).error == (403, "permission_denied")

    second.signal(signal.SIGSTOP)
    send(6)
    first.until_logged("has sent nothing for too long; its partitions are read here")
    second.signal(signal.SIGCONT)
    all_arrive()
    assert "sequencing" not in second.log
