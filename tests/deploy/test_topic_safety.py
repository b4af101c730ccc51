"""What a worker says of topics that someone else has made, or has not."""

import asyncio
from contextlib import closing
from uuid import uuid4

import pytest

from tailwatch.agents.kafka.admin import Admin, MissingTopicsError, TopicSpec
from tailwatch.agents.kafka.clients import TRANSIENT_ERRORS
from tailwatch.agents.worker.topic_checks import risks
from tailwatch.agents.worker.topics import Topics as WorkerTopics
from tailwatch.config.kafka import Replication
from tailwatch.config.settings import Settings
from tailwatch.pipeline.basics.errors import TailwatchError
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
        assert isinstance(missing.value, TRANSIENT_ERRORS)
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


def with_admin(broker, job, **kafka):
    settings = Settings.model_validate({"kafka": {"brokers": [broker.address], **kafka}, "shards": 1})

    async def run():
        async with Admin(settings.kafka) as admin:
            return await job(admin, WorkerTopics(settings))

    return asyncio.run(run())


@pytest.mark.kafka
@pytest.mark.parametrize("name", ["state-changelog", "resources-changelog", "insights"])
def test_a_changelog_that_soon_forgets_deletions_is_refused(broker, name):
    prefix = f"t{uuid4().hex[:12]}"
    with closing(Topics(broker.address)) as topics:
        topics.create(f"{prefix}.{name}", cleanup_policy="compact", delete_retention_ms="86399999")
    with pytest.raises(TailwatchError, match=f"{prefix}.{name} .* delete.retention.ms to at least 86400000"):
        with_admin(broker, lambda admin, ours: ours.prepare(admin), prefix=prefix)


@pytest.mark.kafka
def test_topics_that_keep_forgotten_text_too_long_are_changed_or_named(broker):
    prefix = f"t{uuid4().hex[:12]}"
    with closing(Topics(broker.address)) as topics:
        topics.create(f"{prefix}.state-changelog", cleanup_policy="compact", segment_bytes="20000000")
        topics.create(f"{prefix}.commands", retention_ms="-1")

    async def check(admin, ours):
        await ours.prepare(admin)
        return ours.warnings, await admin.settings(ours.state), await admin.settings(ours.commands)

    with_admin(broker, lambda admin, ours: admin.create_missing(ours.specs), prefix=prefix)
    warnings, _, _ = with_admin(broker, check, prefix=prefix, create_topics=False)
    too_long = "keeps the text of forgotten insights too long; set its"
    assert warnings == [
        f"{prefix}.commands {too_long} retention.ms to 3600000 and segment.ms to 900000",
        f"{prefix}.state-changelog {too_long} max.compaction.lag.ms to 86400000",
    ]

    with_admin(broker, check, prefix=prefix)
    warnings, state, commands = with_admin(broker, check, prefix=prefix, create_topics=False)
    assert warnings == []
    assert (state["max.compaction.lag.ms"], state["segment.bytes"]) == ("86400000", "20000000")
    assert (commands["retention.ms"], commands["segment.ms"]) == ("3600000", "900000")


@pytest.mark.kafka
def test_a_refused_setting_is_left_out_unless_data_depends_on_it(broker, caplog):
    name = f"t{uuid4().hex[:12]}"

    def create(topic, settings):
        async def job(admin, _):
            await admin.create_missing([TopicSpec(topic, 1, settings)])
            while topic not in await admin.partition_counts():
                await asyncio.sleep(0.05)
            return await admin.settings(topic)

        return with_admin(broker, job)

    made = create(name, {"cleanup.policy": "compact", "segment.bytes": "1", "segment.ms": "60000"})
    assert (made["cleanup.policy"], made["segment.ms"]) == ("compact", "60000")
    assert f"{name} is created without segment.bytes" in caplog.text
    with pytest.raises(TailwatchError, match=r"would not create .*cleanup\.policy"):
        create(f"{name}-2", {"cleanup.policy": "unknown"})
