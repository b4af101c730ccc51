"""An operator's command finds the data's number of shards while no worker runs."""

from contextlib import closing
from uuid import uuid4

import pytest

from tailwatch.agents.worker.offline import store_in_kafka
from tailwatch.agents.worker.shards.resharding.move import write_layouts
from tailwatch.agents.worker.topics import Topics
from tailwatch.agents.worker.transactions import fence
from tailwatch.config.settings import Settings
from tailwatch.tables.shards.layout import Layout
from tailwatch.tables.storage.memory import budget, set_budget
from tests.support.topics import Topics as BrokerTopics


@pytest.fixture
def topics(broker):
    with closing(BrokerTopics(broker.address)) as topics:
        yield topics


@pytest.mark.kafka
def test_former_shards_do_not_count_once_the_note_has_expired(topics, request):
    request.addfinalizer(lambda former=budget(): set_budget(former))  # noqa: B008
    kafka = {"brokers": [topics.address], "prefix": f"t{uuid4().hex[:12]}"}
    settings = Settings.model_validate({"shards": 1, "kafka": kafka})
    names = Topics(settings)
    for name, partitions in ((names.state, 3), (names.owners, 4), (names.resources, 1)):
        topics.create(name, partitions)

    async def shards_found():
        async with fence(settings.kafka, "shard-0", {}) as transactions:
            await write_layouts(transactions, names, {each: [Layout(4, 2).as_write()] for each in range(3)})
        async with fence(settings.kafka, "shard-0", {}):  # this waits until the commit can be read
            pass
        async with store_in_kafka(settings, settings.kafka) as store:
            return store.node.settings.shards

    assert topics.run(shards_found()) == 2
