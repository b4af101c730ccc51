"""What a worker says of topics that someone else has made, or has not."""

import asyncio
from contextlib import closing
from uuid import uuid4

import pytest

from agents.config.kafka import Replication
from agents.config.settings import Settings
from agents.kafka.admin import Admin, MissingTopicsError
from agents.kafka.clients import PASSING_FAULTS
from agents.worker.topics import Topics as WorkerTopics
from agents.worker.topics import risks
from tests.support.topics import Topics


def prepare(broker, prefix, retention=None, **kafka):
    """Returns the settings of the dead letters' topic."""
    settings = Settings.model_validate(
        {"kafka": {"brokers": [broker.address], "prefix": prefix, **kafka}, "retention": retention or {}}
    )

    async def run():
        async with Admin(settings.kafka) as admin:
            await WorkerTopics(settings).prepare(admin)
            return await admin.settings(f"{prefix}.dead-letters")

    return asyncio.run(run())


@pytest.mark.kafka
def test_topics_are_awaited_or_created_and_then_checked(broker, caplog):
    prefix = f"t{uuid4().hex[:12]}"
    with closing(Topics(broker.address)) as topics:
        topics.create(f"{prefix}.log", unclean_leader_election_enable="true")
        with pytest.raises(MissingTopicsError, match=f"{prefix}.owners, .*tailwatch topics") as missing:
            prepare(broker, prefix, create_topics=False)
        assert isinstance(missing.value, PASSING_FAULTS)
        assert f"{prefix}.owners" not in topics.names()

    assert prepare(broker, prefix, {"dead_letters": "2d"})["retention.ms"] == "172800000"
    assert [message for message in caplog.messages if message.startswith(prefix)] == [
        f"{prefix}.log could lose acknowledged records; set its unclean.leader.election.enable to false"
    ]

    prepare(broker, prefix, create_topics=False, replication_factor=3)
    assert f"{prefix}.deliveries has a replication factor of only 1; raise it to 3" in caplog.text
    assert f"{prefix}.log could lose acknowledged records; raise its min.insync.replicas to 2" in caplog.text
    assert f"{prefix}.dead-letters keeps less than the configured retention" in caplog.text


def test_risks_that_one_broker_cannot_show():
    wanted = Replication(3, 2)
    assert list(risks(wanted, 3, {"min.insync.replicas": "2"})) == []
    assert list(risks(wanted, 5, {"min.insync.replicas": "3"})) == []
    assert "takes no writes" in next(risks(wanted, 3, {"min.insync.replicas": "3"}))
    assert "permit DescribeConfigs" in next(risks(wanted, 3, {}))
