"""Look at topics, and create them."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Self

from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.conn import create_conn
from aiokafka.errors import (
    CoordinatorNotAvailableError,
    GroupAuthorizationFailedError,
    KafkaConnectionError,
    TopicAlreadyExistsError,
    TopicAuthorizationFailedError,
    for_code,
)

from agents.config.kafka import Kafka, Replication
from agents.kafka.clients import connection, stop_client
from pipeline.errors import TailwatchError

_ADVICE = "`tailwatch topics --config FILE` prints the topics and ACLs to ask for"
log = logging.getLogger(__name__)


class TopicSpec(NamedTuple):
    name: str
    partitions: int
    settings: Mapping[str, str]

    def settings_with(self, replication: Replication) -> dict[str, str]:
        return {
            "min.insync.replicas": str(replication.in_sync),
            # A replica that lacks committed records would, as leader, fork the log.
            "unclean.leader.election.enable": "false",
            **self.settings,
        }


class MissingTopicsError(ConnectionError):
    """Worth trying again, since someone else may be about to create them."""

    def __init__(self, names: Iterable[str]) -> None:
        # Kafka does not list a topic to a user who may not describe it, so the two look alike.
        super().__init__(f"these topics are missing, or not permitted: {', '.join(names)}; {_ADVICE}")


class Admin:
    def __init__(self, kafka: Kafka) -> None:
        self._kafka = kafka
        self._client = AIOKafkaAdminClient(**connection(kafka))

    async def __aenter__(self) -> Self:
        try:
            await self._client.start()
        except KafkaConnectionError:
            await stop_client(self._client)
            await self._raise_the_cause()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await stop_client(self._client)

    async def partition_counts(self) -> dict[str, int]:
        """Of all topics, since asking for one by name makes some brokers create it."""
        topics = await self._client.describe_topics()
        return {topic["topic"]: len(topic["partitions"]) for topic in topics if topic["partitions"]}

    async def replica_counts(self) -> dict[str, int]:
        """Of each topic's partition with the fewest."""
        return {
            topic["topic"]: min(len(partition["replicas"]) for partition in topic["partitions"])
            for topic in await self._client.describe_topics()
            if topic["partitions"]
        }

    async def wanted_replication(self) -> Replication:
        return self._kafka.replication(len((await self._client.describe_cluster())["brokers"]))

    async def settings(self, topic: str) -> dict[str, str]:
        """Empty if the broker does not let us see them."""
        (response,) = await self._client.describe_configs([ConfigResource(ConfigResourceType.TOPIC, topic)])
        return {entry[0]: entry[1] for resource in response.resources for entry in resource[4]}

    async def create_missing(self, specs: Sequence[TopicSpec]) -> None:
        present = await self.partition_counts()
        missing = {spec.name: spec for spec in specs if spec.name not in present}
        if not missing:
            return
        if not self._kafka.create_topics:
            raise MissingTopicsError(missing)
        replication = await self.wanted_replication()
        topics = [
            NewTopic(
                name, spec.partitions, replication.replicas, topic_configs=spec.settings_with(replication)
            )
            for name, spec in missing.items()
        ]
        for name, code, *details in (await self._client.create_topics(topics)).topic_errors:
            if code == 0:
                log.info("created the topic %s", name)
            elif code != TopicAlreadyExistsError.errno:
                error = for_code(code)
                if error.retriable:
                    raise error(name)
                cause = details[0] if details and details[0] else error.__name__
                if error is TopicAuthorizationFailedError:
                    cause = f"it is not permitted; {_ADVICE}, and kafka.create_topics = false waits for them"
                raise TailwatchError("invalid_parameter", f"Kafka would not create the topic {name}: {cause}")

    async def check_group(self, group: str) -> None:
        """Faust, if it is refused its group, tries again without end and without a word."""
        try:
            await self._client.find_coordinator(group)
        except GroupAuthorizationFailedError:
            raise ConnectionError(f"the group {group} is not permitted; {_ADVICE}") from None
        except CoordinatorNotAvailableError:
            pass  # a new cluster has none yet, and says so only to those who are permitted

    async def _raise_the_cause(self) -> None:
        """aiokafka reports a refused password or certificate as it does a broker that is down."""
        options = connection(self._kafka)
        host, _, port = options.pop("bootstrap_servers")[0].rpartition(":")
        try:
            (await create_conn(host.strip("[]"), int(port), **options)).close()
        except OSError as error:
            raise ConnectionError(str(error) or repr(error)) from None
