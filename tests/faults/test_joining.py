"""What a worker must get right as it joins."""

from contextlib import closing, suppress

import pytest
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaError

from tailwatch.pipeline.basics.times import DAY, MINUTE
from tailwatch.runtime.clock import wall_clock
from tailwatch.tables.log.batches import decode_batch
from tailwatch.tables.storage.frames import Joiner
from tests.faults.launched import Launched
from tests.support.processes import eventually

pytestmark = pytest.mark.kafka


@pytest.fixture
def worker(deployment):
    deployment.topics.create(deployment.source)
    deployment.configure({}, shards=1)
    with closing(Launched("worker", "worker", deployment.config)) as worker:
        yield worker


def group_state(deployment):
    async def ask():
        admin = AIOKafkaAdminClient(bootstrap_servers=deployment.topics.address)
        await admin.start()
        try:
            (answer,) = await admin.describe_consumer_groups([f"{deployment.prefix}.workers"])
        finally:
            await admin.close()
        return answer.groups[0][2]

    with suppress(KafkaError):  # a new broker has no coordinator yet
        return deployment.topics.run(ask())


def test_a_leader_that_could_not_look_up_the_duties_deals_them_out_once_it_can(deployment, worker):
    worker.start(hide_topic=f"{deployment.prefix}.owners")
    eventually(lambda: group_state(deployment) == "Stable")
    assert not worker.did
    worker.order(hide_topic=None)
    assert worker.logs("sequencing", since=0)


def test_losing_kafka_just_as_the_group_is_joined_is_not_the_end(worker):
    worker.start(refuse_faust=True)
    assert worker.logs("could not join the group", since=0)
    worker.order(refuse_faust=False)
    assert worker.logs("sequencing", since=0)


def test_a_clock_that_is_wrong_from_the_start_stays_out_of_the_log(deployment, worker):
    worker.start(clock_ahead=30 * DAY)
    assert worker.logs("sequencing", since=0) and worker.logs("this machine's clock is", since=0)

    def clocks():
        records = deployment.topics.read(f"{deployment.prefix}.log")
        batches = [decode_batch(Joiner("log").add(each.value)) for each in records]
        return batches[-1].head.clock and [batches[-1].head.clock, *(each.timestamp for each in records)]

    assert max(eventually(clocks)) < wall_clock() + MINUTE
