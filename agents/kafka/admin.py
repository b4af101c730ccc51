"""Look at topics and groups, and create and change topics."""

import asyncio
import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple, Self

from aiokafka import TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewPartitions, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.conn import create_conn
from aiokafka.errors import (
    CoordinatorNotAvailableError,
    GroupAuthorizationFailedError,
    IncompatibleBrokerVersion,
    InconsistentGroupProtocolError,
    InvalidConfigurationError,
    InvalidPartitionsError,
    InvalidSessionTimeoutError,
    KafkaConnectionError,
    PolicyViolationError,
    TopicAlreadyExistsError,
    TopicAuthorizationFailedError,
    for_code,
)
from aiokafka.protocol.group import JoinGroupRequest

from tailwatch.agents.kafka.clients import REQUEST_SECONDS, connection, stop_client
from tailwatch.agents.kafka.protocol import ChangeSettingsRequest, TopicIdsRequest
from tailwatch.config.kafka import Kafka, Replication
from tailwatch.pipeline.basics.errors import TailwatchError

_ADVICE = "`tailwatch topics --config FILE` prints the topics and ACLs to ask for"
_ESSENTIAL = {"cleanup.policy", "retention.ms", "retention.bytes"}
"""Without these settings a topic would lose data. A managed service may refuse the others."""
_MSK_SERVERLESS_TAKES = {*_ESSENTIAL, "max.message.bytes", "message.timestamp.type"}
_MSK_SERVERLESS_MESSAGE_BYTES = 8 * 1024 * 1024
_REFUSED_SETTING = (InvalidConfigurationError.errno, PolicyViolationError.errno)
log = logging.getLogger(__name__)


class TopicSpec(NamedTuple):
    """A topic that Tailwatch needs."""

    name: str
    partitions: int
    settings: Mapping[str, str]

    def settings_for(self, kafka: Kafka, replication: Replication) -> dict[str, str]:
        """What to ask this cluster for."""
        settings = {
            "min.insync.replicas": str(replication.in_sync),
            # A replica that lacks committed records would, as leader, fork the log.
            "unclean.leader.election.enable": "false",
            **self.settings,
        }
        if not kafka.is_msk_serverless:
            return settings
        if size := settings.get("max.message.bytes"):
            settings["max.message.bytes"] = str(min(int(size), _MSK_SERVERLESS_MESSAGE_BYTES))
        return {name: value for name, value in settings.items() if name in _MSK_SERVERLESS_TAKES}


class MissingTopicsError(ConnectionError):
    """Some topics are missing. It is retried, since someone may be about to create them."""

    def __init__(self, names: Iterable[str]) -> None:
        # Kafka does not list a topic to a user who may not describe it, so the two look alike.
        super().__init__(f"these topics are missing, or not permitted: {', '.join(names)}; {_ADVICE}")


class Admin:
    """An admin client, which is connected inside `async with`."""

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
        """List all topics, since asking for one by name makes some brokers create it."""
        topics = await self._client.describe_topics()
        return {topic["topic"]: len(topic["partitions"]) for topic in topics if topic["partitions"]}

    async def partition_counts_of(self, names: Collection[str]) -> dict[str, int]:
        """Ask for only these topics, without creating any. Listing all of a large cluster takes long."""
        try:
            response = await self._client._send_request(TopicIdsRequest(names))
        except (IncompatibleBrokerVersion, NotImplementedError):
            return {name: count for name, count in (await self.partition_counts()).items() if name in names}
        return {name: len(partitions) for _, name, _, _, partitions, *_ in response.topics if partitions}

    async def replica_counts(self) -> dict[str, int]:
        """For each topic, the fewest replicas that any of its partitions has."""
        return {
            topic["topic"]: min(len(partition["replicas"]) for partition in topic["partitions"])
            for topic in await self._client.describe_topics()
            if topic["partitions"]
        }

    async def wanted_replication(self) -> Replication:
        return self._kafka.replication(len((await self._client.describe_cluster())["brokers"]))

    async def settings(self, topic: str) -> dict[str, str]:
        """A topic's settings. They are empty if the broker does not let us see them."""
        (response,) = await self._client.describe_configs([ConfigResource(ConfigResourceType.TOPIC, topic)])
        return {entry[0]: entry[1] for resource in response.resources for entry in resource[4]}

    async def change_settings(self, topic: str, settings: Mapping[str, str]) -> str | None:
        """Change only these settings of a topic. Returns Kafka's reason if it refuses."""
        try:
            response = await self._client._send_request(ChangeSettingsRequest(topic, settings))
        except (IncompatibleBrokerVersion, NotImplementedError):
            return "the broker is too old"
        ((code, message, *_),) = response.results
        if code and for_code(code).retriable:
            raise for_code(code)(topic)
        return (message or for_code(code).__name__) if code else None

    async def create_missing(self, specs: Sequence[TopicSpec]) -> None:
        present = await self.partition_counts()
        missing = {spec.name: spec for spec in specs if spec.name not in present}
        if not missing:
            return
        if not self._kafka.create_topics:
            raise MissingTopicsError(missing)
        replication = await self.wanted_replication()
        topics = {
            name: NewTopic(
                name,
                spec.partitions,
                replication.replicas,
                topic_configs=spec.settings_for(self._kafka, replication),
            )
            for name, spec in missing.items()
        }
        for name, code, *details in (await self._client.create_topics(list(topics.values()))).topic_errors:
            if code in _REFUSED_SETTING:
                code, details = await self._create_with_fewer_settings(topics[name])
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

    async def add_partitions(self, topic: str, count: int) -> bool:
        """Bring a topic up to this many partitions. Returns False if Kafka does not allow it."""
        try:
            await self._client.create_partitions({topic: NewPartitions(count)})
        except InvalidPartitionsError:
            pass  # another worker was first
        except (TopicAuthorizationFailedError, PolicyViolationError):
            return False
        return True

    async def members(self, group: str) -> list[tuple[str, str]]:
        """The client id and the address of each member of a group."""
        (response,) = await self._client.describe_consumer_groups([group], await self._coordinator(group))
        ((code, _, _, _, _, members, *_),) = response.groups
        if code:
            raise for_code(code)(group)
        return [(client_id, address.lstrip("/")) for _, client_id, address, *_ in members]

    async def offset_metadata(self, group: str, partition: TopicPartition) -> str:
        """The text that was committed with a group's offset, if any."""
        found = await self._client.list_consumer_group_offsets(
            group, await self._coordinator(group), [partition]
        )
        return (found[partition].metadata or "") if partition in found else ""

    async def check_group(self, group: str) -> None:
        """Raise if the group is not permitted. Faust would retry silently for ever."""
        try:
            await self._client.find_coordinator(group)
        except GroupAuthorizationFailedError:
            raise ConnectionError(f"the group {group} is not permitted; {_ADVICE}") from None
        except CoordinatorNotAvailableError:
            pass  # a new cluster has no coordinator yet, and says so only to a permitted client

    async def check_joining(self, group: str, protocol: str) -> None:
        """Raise if Kafka would refuse to let a worker join, which Faust would not report.

        It asks to join under a member id that the group never gave out. Kafka checks the session timeout and
        the protocol before it turns that id down, so the group's members notice nothing.
        """
        timeout = min(self._kafka.session_timeout, 2**31 - 1)
        request = JoinGroupRequest(group, timeout, timeout, "probe", None, "consumer", [(protocol, b"")])
        response = await self._client._send_request(request, await self._coordinator(group))
        error = for_code(response.error_code)
        if error is InvalidSessionTimeoutError:
            raise TailwatchError(
                "invalid_parameter",
                f"Kafka refuses a kafka.session_timeout of {self._kafka.session_timeout} ms; "
                "set it between the broker's group.min.session.timeout.ms and group.max.session.timeout.ms, "
                "which are by default 6s and 30m",
            )
        if error is InconsistentGroupProtocolError:
            raise TailwatchError(
                "invalid_parameter", f"another program uses the group {group}; choose another kafka.prefix"
            )
        if error.retriable:
            raise error(group)

    async def _coordinator(self, group: str) -> int:
        """Find the group's coordinator. A new cluster takes a moment to have one."""
        async with asyncio.timeout(REQUEST_SECONDS):
            while True:
                with suppress(CoordinatorNotAvailableError):
                    return int(await self._client.find_coordinator(group))
                await asyncio.sleep(0.1)

    async def _create_with_fewer_settings(self, topic: NewTopic) -> tuple[int, list[str]]:
        """Leaves out each setting that Kafka refuses, unless it is essential. Returns Kafka's answer."""

        async def create(settings: Mapping[str, str], is_trial: bool) -> tuple[int, list[str]]:
            asked = NewTopic(
                topic.name, topic.num_partitions, topic.replication_factor, topic_configs=settings
            )
            ((_, code, *details),) = (
                await self._client.create_topics([asked], validate_only=is_trial)
            ).topic_errors
            return code, details

        taken = {name: value for name, value in topic.topic_configs.items() if name in _ESSENTIAL}
        code, details = await create(taken, is_trial=True)
        if code:
            return code, details
        for name, value in topic.topic_configs.items():
            code, details = await create(taken | {name: value}, is_trial=True)
            if code in _REFUSED_SETTING:
                log.warning("%s is created without %s, which Kafka refuses: %s", topic.name, name, *details)
            else:
                taken[name] = value
        return await create(taken, is_trial=False)

    async def _raise_the_cause(self) -> None:
        """Connect directly to get the cause: aiokafka reports a refused login as a broker that is down."""
        options = connection(self._kafka)
        host, _, port = options.pop("bootstrap_servers")[0].rpartition(":")
        try:
            (await create_conn(host.strip("[]"), int(port), **options)).close()
        except OSError as error:
            raise ConnectionError(str(error) or repr(error)) from None
