"""The promises of the test broker on which other tests rely."""

import asyncio
import os
import socket
import ssl
import subprocess
import sys
import time
import uuid
from pathlib import Path

import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.errors import KafkaError

from tests.support import broker as brokers
from tests.support.broker import BrokerUnavailableError, LocalKafka, running_broker
from tests.support.kafka.jars import kafka_jars

LARGE = 48 * 1024 * 1024


async def create_topic(address, configs=None, **security):
    topic = f"support-{uuid.uuid4().hex}"
    admin = AIOKafkaAdminClient(bootstrap_servers=address, **security)
    try:
        await admin.start()
        await admin.create_topics([NewTopic(topic, 1, 1, topic_configs=configs)])
    finally:
        await admin.close()
    return topic


async def write(address, topic, value, **security):
    async with AIOKafkaProducer(bootstrap_servers=address, max_request_size=LARGE, **security) as producer:
        await producer.send_and_wait(topic, value)


async def read(address, topic, count, **security):
    async with AIOKafkaConsumer(
        bootstrap_servers=address, isolation_level="read_committed", auto_offset_reset="earliest", **security
    ) as consumer:
        consumer.assign([TopicPartition(topic, 0)])
        async with asyncio.timeout(60):
            return [(await consumer.getone()).value for _ in range(count)]


async def read_around_an_abort(address, **security):
    topic = await create_topic(address, **security)
    async with AIOKafkaProducer(bootstrap_servers=address, transactional_id=topic, **security) as producer:
        for value in (b"first", b"aborted", b"last"):
            await producer.begin_transaction()
            await producer.send_and_wait(topic, value)
            await (producer.abort_transaction() if value == b"aborted" else producer.commit_transaction())
    return await read(address, topic, 2, **security)


def sasl(kafka, mechanism, password):
    return {
        "security_protocol": "SASL_SSL",
        "ssl_context": ssl.create_default_context(cafile=kafka.ca_file),
        "sasl_mechanism": mechanism,
        "sasl_plain_username": kafka.user,
        "sasl_plain_password": password,
    }


def listens(address):
    host, port = address.split(":")
    with socket.socket() as probe:
        return probe.connect_ex((host, int(port))) == 0


@pytest.fixture(scope="module")
def secure_kafka():
    with LocalKafka(secure=True) as kafka:
        kafka.start()
        yield kafka


@pytest.mark.kafka
def test_an_aborted_transaction_is_not_read(broker):
    assert asyncio.run(read_around_an_abort(broker.address)) == [b"first", b"last"]


@pytest.mark.kafka
def test_a_topic_may_allow_40_megabyte_records(broker):
    value = os.urandom(40_000_000)
    topic = asyncio.run(create_topic(broker.address, {"max.message.bytes": str(LARGE)}))
    asyncio.run(write(broker.address, topic, value))
    assert asyncio.run(read(broker.address, topic, 1)) == [value]


@pytest.mark.kafka
@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
def test_sasl_takes_only_the_right_password(secure_kafka, mechanism):
    address = secure_kafka.secure_address
    right = sasl(secure_kafka, mechanism, secure_kafka.password)
    assert asyncio.run(read_around_an_abort(address, **right)) == [b"first", b"last"]
    with pytest.raises(KafkaError):
        asyncio.run(create_topic(address, **sasl(secure_kafka, mechanism, "wrong")))


@pytest.mark.kafka
def test_mutual_tls_requires_the_client_certificate(secure_kafka):
    address = secure_kafka.mutual_tls_address
    context = ssl.create_default_context(cafile=secure_kafka.ca_file)
    security = {"security_protocol": "SSL", "ssl_context": context}
    with pytest.raises(KafkaError):
        asyncio.run(create_topic(address, **security))
    context.load_cert_chain(secure_kafka.client_cert_file, secure_kafka.client_key_file)
    assert asyncio.run(read_around_an_abort(address, **security)) == [b"first", b"last"]


@pytest.mark.kafka
@pytest.mark.parametrize("end", [LocalKafka.stop, LocalKafka.kill])
def test_records_survive_a_restart(secure_kafka, end):
    address = secure_kafka.address
    topic = asyncio.run(create_topic(address))
    asyncio.run(write(address, topic, b"kept"))
    end(secure_kafka)
    assert not listens(address)
    secure_kafka.start()
    assert asyncio.run(read(address, topic, 1)) == [b"kept"]


@pytest.mark.kafka
def test_the_broker_dies_with_a_killed_test_process(tmp_path):
    script = (
        "from tests.support.broker import LocalKafka\n"
        "kafka = LocalKafka(); kafka.start(); print(kafka.address, flush=True); input()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"TMPDIR": str(tmp_path)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as owner:
        address = owner.stdout.readline().strip()
        assert listens(address)
        owner.kill()
    deadline = time.monotonic() + 10
    while listens(address):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_broker_named_in_the_environment_comes_first(monkeypatch):
    monkeypatch.setenv("TEST_KAFKA_BROKERS", "kafka.example.test:9092")
    with running_broker() as named:
        assert named.address == "kafka.example.test:9092"


def test_with_no_source_the_error_names_each_one(monkeypatch, tmp_path):
    monkeypatch.delenv("TEST_KAFKA_BROKERS", raising=False)
    monkeypatch.delenv("JAVA_HOME", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(brokers, "_docker_answers", lambda: False)
    with (
        pytest.raises(BrokerUnavailableError, match=r"(?s)TEST_KAFKA_BROKERS.*Docker.*Java 17"),
        running_broker(),
    ):
        pass


def test_a_cut_off_download_leaves_nothing_in_the_cache(monkeypatch, tmp_path):
    maven = tmp_path / "mvn"
    maven.write_text(
        '#!/bin/sh\nmkdir "${4#*=}" && touch "${4#*=}/half.jar" && echo connection reset\nexit 1\n'
    )
    maven.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with pytest.raises(BrokerUnavailableError, match="connection reset"):
        kafka_jars()
    assert not list((tmp_path / "tailwatch").iterdir())
