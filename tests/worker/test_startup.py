"""What a worker does when Kafka is absent, secured, or not as it expects."""

from contextlib import closing

import pytest
import trustme

from tests.monitoring.scraping import IMPATIENT_PROBES, scrape
from tests.support.api import Api
from tests.support.broker import LocalKafka
from tests.support.records import change
from tests.support.topics import Topics
from tests.worker.deployment import IDS, Deployment

pytestmark = pytest.mark.kafka


def test_it_waits_for_the_broker_and_the_source_and_outlasts_a_restart(tmp_path):
    with LocalKafka() as kafka, closing(Deployment(tmp_path, None)) as deployment:
        deployment.configure(IDS, brokers=kafka.address)
        impatient, worker = deployment.start("other"), deployment.start(**IMPATIENT_PROBES)
        impatient.until_logged(f"waiting for Kafka at {kafka.address}")
        assert impatient.stop() == 0
        worker.until_logged("waiting for Kafka")
        probes = Api(worker.metrics_url())
        assert not probes.is_ready()

        kafka.start()
        worker.until_logged(f"waiting for the source topic {deployment.source}")
        with closing(Topics(kafka.address)) as deployment.topics:
            deployment.topics.create(deployment.source)
            deployment.send(change("before"))
            worker.until(lambda: deployment.rows("ids"))

        worker.until(probes.is_ready)
        kafka.kill()
        worker.until(lambda: scrape(probes.url)["tailwatch_kafka_silence_seconds"] > 4)
        assert probes.request("GET", "/readyz")[:2] == (503, {"status": "Kafka does not answer"})
        assert probes.request("GET", "/healthz").status == 200
        kafka.start()
        with closing(Topics(kafka.address)) as deployment.topics:
            deployment.send(change("after"))
            worker.until(lambda: len(deployment.rows("ids")) == 2)
            assert deployment.rows("ids") == [{"id": "before"}, {"id": "after"}]
        worker.until(probes.is_ready)

        kafka.kill()
        assert worker.stop() == 0
        assert "Traceback" not in worker.log


@pytest.fixture(scope="module")
def secure_kafka():
    with LocalKafka(secure=True) as kafka:
        kafka.start()
        yield kafka


@pytest.fixture
def secured(secure_kafka, tmp_path):
    with closing(Topics(secure_kafka.address)) as topics, closing(Deployment(tmp_path, topics)) as deployment:
        topics.create(deployment.source)
        deployment.send(change("a"))
        yield deployment


def sasl(kafka, mechanism):
    return f"""
        tls = {{ ca_file = "{kafka.ca_file}" }}
        sasl = {{ mechanism = "{mechanism}", username = "{kafka.user}", password = {{ env = "SECRET" }} }}
    """


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
def test_sasl_over_tls(secure_kafka, secured, mechanism):
    secured.configure(IDS, brokers=secure_kafka.secure_address, kafka=sasl(secure_kafka, mechanism))
    worker = secured.start(SECRET=secure_kafka.password)
    assert worker.until(lambda: secured.rows("ids")) == [{"id": "a"}]
    assert worker.stop() == 0
    assert "Traceback" not in worker.log


def test_a_client_certificate(secure_kafka, secured):
    tls = f"""
        [kafka.tls]
        ca_file = "{secure_kafka.ca_file}"
        cert_file = "{secure_kafka.client_cert_file}"
        key_file = "{secure_kafka.client_key_file}"
    """
    secured.configure(IDS, brokers=secure_kafka.mutual_tls_address, kafka=tls)
    assert secured.start().until(lambda: secured.rows("ids")) == [{"id": "a"}]


def test_a_wrong_password_or_authority_is_named(secure_kafka, secured):
    secured.configure(IDS, brokers=secure_kafka.secure_address, kafka=sasl(secure_kafka, "PLAIN"))
    wrong_password = secured.start(SECRET="not-the-password")
    trustme.CA().cert_pem.write_to_path(secured.folder / "other-ca.pem")
    untrusted = secured.start(
        "other", SECRET=secure_kafka.password, TAILWATCH_KAFKA_TLS_CA_FILE="other-ca.pem"
    )
    wrong_password.until_logged("Invalid username or password")
    untrusted.until_logged("CERTIFICATE_VERIFY_FAILED")
    assert "not-the-password" not in wrong_password.log


def test_new_source_partitions_are_found(deployment):
    deployment.topics.create(deployment.source)
    deployment.configure(IDS)
    worker = deployment.start()
    worker.until_logged("sequencing")
    deployment.topics.add_partitions(deployment.source, 2)
    record = change("a")
    record.partition = 1
    deployment.send(record)
    assert worker.until(lambda: deployment.rows("ids")) == [{"id": "a"}]


def test_what_cannot_be_used_safely_is_refused(deployment):
    deployment.topics.create(deployment.source)
    deployment.configure(IDS)
    worker = deployment.start()
    worker.until_logged("sequencing")

    same_directory = deployment.start()
    assert same_directory.wait() == 3
    assert "another Tailwatch" in same_directory.log
    assert worker.stop() == 0

    other = f"{deployment.prefix}-other"
    deployment.topics.create(f"{other}x.resources-changelog")
    not_compacted = deployment.start("other", TAILWATCH_KAFKA_PREFIX=f"{other}x")
    assert not_compacted.wait() == 2
    assert "cleanup.policy to compact" in not_compacted.log

    other_log = deployment.start(TAILWATCH_KAFKA_PREFIX=other)
    assert other_log.wait() == 3
    assert "made from another log" in other_log.log
