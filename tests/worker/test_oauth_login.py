"""OAUTHBEARER, with a broker that checks each token's signature against the issuer's keys."""

from contextlib import closing
from urllib.parse import parse_qs

import pytest
from pydantic import ValidationError

from tailwatch.config.kafka import Sasl
from tests.support.broker import LocalKafka
from tests.support.kafka.local import QUICK_TO_START
from tests.support.oidc import CLIENT_ID, CLIENT_SECRET, Issuer
from tests.support.records import change
from tests.support.topics import Topics
from tests.worker.deployment import IDS, Deployment

OAUTH = "org.apache.kafka.common.security.oauthbearer"
VALIDATOR = f"{OAUTH}.OAuthBearerValidatorCallbackHandler"
LIFETIME = 4


class KafkaIssuer(Issuer):
    """It gives out signed tokens, for the audience that is asked for as the scope."""

    def answer(self, path, authorization, body):
        status, answer, headers = super().answer(path, authorization, b"grant_type=client_credentials")
        if path == "/token" and status == 200:
            token = self.token(CLIENT_ID, LIFETIME + 1, aud=parse_qs(body.decode())["scope"][0])
            answer |= {"access_token": token, "expires_in": LIFETIME}
        return status, answer, headers


@pytest.fixture(scope="module")
def issuer():
    with KafkaIssuer() as issuer:
        yield issuer


@pytest.fixture(scope="module")
def kafka(issuer):
    keys, listener = f"{issuer.url}/keys", "listener.name.secure"
    settings = {
        f"{listener}.sasl.enabled.mechanisms": "OAUTHBEARER",
        f"{listener}.oauthbearer.sasl.jaas.config": f"{OAUTH}.OAuthBearerLoginModule required;",
        f"{listener}.oauthbearer.sasl.server.callback.handler.class": VALIDATOR,
        "sasl.oauthbearer.jwks.endpoint.url": keys,
        "sasl.oauthbearer.expected.audience": "kafka",
        # The broker then closes each connection when its token expires.
        "connections.max.reauth.ms": "3600000",
    }
    tuning = [*QUICK_TO_START, f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={keys}"]
    with LocalKafka(secure=True, settings=settings, tuning=tuning) as kafka:
        kafka.start()
        yield kafka


@pytest.fixture
def deployment(kafka, issuer, tmp_path):
    with closing(Topics(kafka.address)) as topics, closing(Deployment(tmp_path, topics)) as deployment:
        topics.create(deployment.source)
        login = f"""
            tls = {{ ca_file = "{kafka.ca_file}" }}
            [kafka.sasl]
            mechanism = "OAUTHBEARER"
            token_url = "{issuer.url}/token"
            client_id = "{CLIENT_ID}"
            client_secret = {{ env = "SECRET" }}
            scope = "kafka"
            extensions = {{ logicalCluster = "lkc-1" }}
        """
        deployment.configure(IDS, brokers=kafka.secure_address, kafka=login)
        yield deployment


@pytest.mark.kafka
def test_it_logs_in_and_outlasts_its_tokens(deployment, issuer):
    deployment.send(change("before"))
    worker = deployment.start(SECRET=CLIENT_SECRET)
    worker.until(lambda: deployment.rows("ids"))
    given = issuer.requests["/token"]
    worker.until(lambda: issuer.requests["/token"] >= given + 4)
    deployment.send(change("after"))
    worker.until(lambda: len(deployment.rows("ids")) == 2)
    assert deployment.rows("ids") == [{"id": "before"}, {"id": "after"}]
    assert worker.stop() == 0
    assert "eyJ" not in worker.log


@pytest.mark.kafka
def test_a_refusal_by_the_issuer_or_by_kafka_is_named(deployment):
    wrong_secret = deployment.start(SECRET="not-the-secret")
    wrong_audience = deployment.start("other", SECRET=CLIENT_SECRET, TAILWATCH_KAFKA_SASL_SCOPE="other")
    wrong_secret.until(
        lambda: "waiting for Kafka" in wrong_secret.log and "HTTP status 401" in wrong_secret.log
    )
    wrong_audience.until_logged('Kafka refused the token: {"status":"invalid_token"}')
    assert "not-the-secret" not in wrong_secret.log


CLIENT = {"token_url": "https://sso.example.com/token", "client_id": "a", "client_secret": "b"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"username": "a"}, "SCRAM-SHA-512 needs password"),
        (CLIENT, "SCRAM-SHA-512 takes no token_url"),
        ({"mechanism": "oauthbearer", "client_id": "a"}, "needs token_url and client_secret"),
        ({"mechanism": "oauthbearer", **CLIENT, "password": "c"}, "takes no password"),
        ({"mechanism": "oauthbearer", **CLIENT, "token_url": "http://sso.example.com"}, "use https"),
        ({"mechanism": "oauthbearer", **CLIENT, "extensions": {"a": "\x01"}}, "an extension has"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, message):
    with pytest.raises(ValidationError, match=message):
        Sasl(**settings)
