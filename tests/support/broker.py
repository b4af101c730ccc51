"""A real Kafka broker for tests and benchmarks, from the first source that can give one."""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass

from tests.support.kafka.jars import BrokerUnavailableError
from tests.support.kafka.local import QUICK_TO_START, LocalKafka
from tests.support.kafka.settings import SINGLE_NODE_SETTINGS

__all__ = ["Broker", "BrokerUnavailableError", "LocalKafka", "running_broker"]

ADDRESS_VARIABLE = "TEST_KAFKA_BROKERS"
# testcontainers' start script is written for Confluent's 7.x images.
_IMAGE = "confluentinc/cp-kafka:7.6.0"


@dataclass(frozen=True)
class Broker:
    address: str
    """host:port"""


def running_broker(tuning: Sequence[str] = QUICK_TO_START) -> AbstractContextManager[Broker]:
    """The broker named in the environment, else one in Docker, else one on the installed Java."""
    if address := os.environ.get(ADDRESS_VARIABLE, "").strip():
        return nullcontext(Broker(address))
    return _container_broker() if _docker_answers() else _local_broker(tuning)


def _docker_answers() -> bool:
    from docker.errors import DockerException  # type: ignore[import-untyped]
    from testcontainers.core.docker_client import DockerClient

    try:
        # testcontainers' own client, because it looks for the engine in more places than Docker's does.
        with closing(DockerClient(timeout=3).client) as client:
            return bool(client.ping())
    except (DockerException, OSError):
        return False


@contextmanager
def _container_broker() -> Iterator[Broker]:
    """If this process is killed, testcontainers' reaper removes the container."""
    from testcontainers.community.kafka import KafkaContainer

    container = KafkaContainer(_IMAGE).with_kraft()
    for name, value in SINGLE_NODE_SETTINGS.items():
        container.with_env(f"KAFKA_{name.upper().replace('.', '_')}", value)
    try:
        container.start(timeout=120)
        yield Broker(container.get_bootstrap_server())
    finally:
        container.stop()


@contextmanager
def _local_broker(tuning: Sequence[str]) -> Iterator[Broker]:
    with LocalKafka(tuning=tuning) as kafka:
        try:
            kafka.start()
        except BrokerUnavailableError as error:
            raise BrokerUnavailableError(
                f"No Kafka broker: {ADDRESS_VARIABLE} is not set, no Docker engine answers, "
                f"and a local one did not start.\n{error}"
            ) from None
        yield Broker(kafka.address)
