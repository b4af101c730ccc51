"""All that a worker needs of Kafka: its topics, and the least ACLs."""

import os
from pathlib import Path
from typing import Literal, NamedTuple

from tailwatch.agents.host.vitals import SEQUENCER, shard_duty
from tailwatch.agents.kafka.admin import TopicSpec
from tailwatch.agents.worker.topics import Topics
from tailwatch.config.document import read_toml, validate
from tailwatch.config.environment import override
from tailwatch.config.includes import merge, read_included
from tailwatch.config.kafka import Kafka
from tailwatch.config.settings import Settings
from tailwatch.pipeline.basics.errors import TailwatchError

TENANT_WARNING = "The internal topics hold every tenant's data. Give nobody but the workers access to them."
_TABLES_NEEDED = {"kafka", "shards", "retention", "sinks"}

ResourceType = Literal["topic", "group", "transactionalId"]


class Acl(NamedTuple):
    """The operations that a worker must be permitted on one of Kafka's resources."""

    type: ResourceType
    name: str
    operations: tuple[str, ...]


class Needs:
    """The topics and ACLs that a configuration needs, as `tailwatch topics` prints them."""

    def __init__(self, settings: Settings, kafka: Kafka, user: str | None) -> None:
        topics = Topics(settings)
        self.brokers = kafka.brokers
        self.user = user
        """The user name with which the worker logs in by SASL."""
        self.replication = kafka.replication()
        self.topics = [
            TopicSpec(spec.name, spec.partitions, spec.settings_for(kafka, self.replication))
            for spec in topics.specs
        ]
        self.alert_topics = {spec.name for spec in topics.alerts}
        # Read and Write each imply Describe. DescribeConfigs lets the worker check a topic's settings.
        one_way = {topics.owners: ("Read",)} | dict.fromkeys([topics.audit, *self.alert_topics], ("Write",))
        duties = [SEQUENCER, *map(shard_duty, range(settings.shards))]
        self.acls = [
            *(Acl("topic", name, ("Read",)) for name in kafka.topics_read),
            *(
                Acl("topic", spec.name, (*one_way.get(spec.name, ("Read", "Write")), "DescribeConfigs"))
                for spec in self.topics
            ),
            *(Acl("group", name, ("Read",)) for name in topics.groups),
            *(Acl("transactionalId", f"{kafka.prefix}.{duty}", ("Write",)) for duty in duties),
        ]

    @classmethod
    def load(cls, path: Path) -> "Needs":
        """Read a configuration without its secrets, which whoever administers Kafka may not have."""
        document = read_toml(path, "configuration")
        document["sinks"] = merge({path: document} | read_included(path, document), "sinks")
        override(Settings, document, os.environ)
        for name in Settings.model_fields.keys() - _TABLES_NEEDED:
            document.pop(name, None)
        if isinstance(sinks := document.get("sinks"), dict):
            document["sinks"] = {
                name: sink
                for name, sink in sinks.items()
                if not isinstance(sink, dict) or sink.get("type", "kafka") == "kafka"
            }
        user = None
        if isinstance(kafka := document.get("kafka"), dict):
            kafka.pop("tls", None)
            match kafka.pop("sasl", None):
                case {"username": str(name)}:
                    user = name
        settings = validate(Settings, document, path)
        if settings.kafka is None:
            raise TailwatchError("invalid_parameter", f"{path} has no [kafka] table, so it needs no topics")
        return cls(settings, settings.kafka, user)
