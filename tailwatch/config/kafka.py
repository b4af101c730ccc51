"""The `[kafka]` table."""

import re
import ssl
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, PrivateAttr, model_validator

from tailwatch.config.absent import is_excused
from tailwatch.config.document import Table
from tailwatch.config.endpoints import CaFile, SecureUrl
from tailwatch.config.kinds import (
    Address,
    Duration,
    Listed,
    LocalPath,
    Name,
    Positive,
    Secret,
    Shorthand,
    Topic,
    switch,
)
from tailwatch.pipeline.basics.times import SECOND

USUAL_REPLICAS = 3
_LEAST_HEARTBEAT_TIMEOUT = 2 * SECOND
_MSK_SERVERLESS = re.compile(r"\.kafka-serverless\.[a-z0-9-]+\.amazonaws\.com(\.cn)?\.?:", re.IGNORECASE)
_PASSWORD_KEYS = ("username", "password")
_CLIENT_KEYS = ("token_url", "client_id", "client_secret")


class Replication(NamedTuple):
    """A topic's replication factor, and its least number of in-sync replicas."""

    replicas: int
    in_sync: int


class Tls(Table):
    """The certificates for TLS to the brokers."""

    ca_file: LocalPath | None = None
    """The authorities to trust, as PEM. By default, the system's."""
    cert_file: LocalPath | None = None
    """A client certificate, as PEM."""
    key_file: LocalPath | None = None
    """The client certificate's key, unless that is in cert_file."""
    key_password: Secret | None = None
    """The password of an encrypted key."""

    def context(self) -> ssl.SSLContext:
        context = ssl.create_default_context(cafile=self.ca_file)
        if self.cert_file:
            password = self.key_password.get_secret_value() if self.key_password else ""
            context.load_cert_chain(self.cert_file, self.key_file, password)
        return context

    @model_validator(mode="after")
    def _loads(self) -> Self:
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        if is_excused(self.ca_file, self.cert_file, self.key_file, self.key_password):
            return self
        for path in (self.ca_file, self.cert_file, self.key_file):
            if path and not path.is_file():
                raise ValueError(f"there is no file {path}")
        try:
            self.context()
        except OSError as error:
            raise ValueError(f"the certificates and key cannot be loaded as PEM: {error}") from None
        return self


class Sasl(Table):
    """How to log in to the brokers."""

    mechanism: Annotated[
        Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"],
        BeforeValidator(lambda name: name.upper() if isinstance(name, str) else name),
    ] = "SCRAM-SHA-512"
    """The SASL mechanism."""
    username: str | None = None
    """The Kafka user, for PLAIN and SCRAM."""
    password: Secret | None = None
    """The Kafka user's password."""
    token_url: SecureUrl | None = None
    """For OAUTHBEARER: where the client credentials are exchanged for a token."""
    client_id: Name | None = None
    """For OAUTHBEARER: the OAuth2 client."""
    client_secret: Secret | None = None
    """The secret of client_id."""
    scope: str | None = None
    """The scopes to ask the token endpoint for, with spaces between them."""
    ca_file: CaFile | None = None
    """Authorities to trust for the token endpoint besides the system's, as PEM."""
    extensions: dict[str, str] = {}
    """SASL extensions to send with the token, such as Confluent Cloud's logicalCluster."""

    @model_validator(mode="after")
    def _fits_the_mechanism(self) -> Self:
        if self.mechanism == "OAUTHBEARER":
            needed, unused = list(_CLIENT_KEYS), list(_PASSWORD_KEYS)
        else:
            needed, unused = list(_PASSWORD_KEYS), [*_CLIENT_KEYS, "scope", "ca_file", "extensions"]
        if given := [key for key in unused if getattr(self, key)]:
            raise ValueError(f"the mechanism {self.mechanism} takes no {' or '.join(given)}")
        if missing := [key for key in needed if getattr(self, key) is None]:
            raise ValueError(f"the mechanism {self.mechanism} needs {' and '.join(missing)}")
        for name, value in self.extensions.items():
            if name == "auth" or not (re.fullmatch(r"[A-Za-z]+", name) and re.fullmatch(r"[ -~]+", value)):
                raise ValueError("an extension has a name of letters, other than auth, and a value in ASCII")
        return self


def _on_or_off(value: Any) -> Any:
    if value is None or isinstance(value, dict | Tls):
        return value
    if (on := switch(value)) is None:
        raise ValueError("write true, false or a table")
    return {} if on else None


class Kafka(Table):
    """The Kafka cluster, and the topics that are read from it."""

    brokers: Annotated[list[Address], Field(min_length=1), Listed]
    """The bootstrap servers."""
    source_topics: Annotated[list[Topic], Listed] = ["outbox.event.kessel.resources"]
    """The topics that hold Kessel's records. Beside declared sources, the default need not exist."""
    session_topics: Annotated[list[Topic], Listed] = []
    """The topics that hold agent-session events."""
    session_workspace: str | None = None
    """The workspace of sessions that name none. By default, the top-level `session_workspace`."""
    heartbeat_topic: Topic | None = None
    """The Debezium connector's heartbeat topic. With it, the clock waits while the connector stalls."""
    heartbeat_timeout: Duration = "10s"  # type: ignore[assignment]
    """A longer break in the heartbeats counts as a stall. It is at least 2s."""
    prefix: Topic = "tailwatch"
    """The prefix of consumer groups and internal topics. Give each installation its own."""
    replication_factor: Positive | None = None
    """The replicas of each topic that a worker creates. By default 3, or fewer with fewer brokers."""
    min_insync_replicas: Positive | None = None
    """The min.insync.replicas of those topics. By default 2 with three replicas or more, else 1."""
    create_topics: bool = True
    """Whether the worker creates its own topics, or waits for them."""
    session_timeout: Duration = "10s"  # type: ignore[assignment]
    """How long a silent worker keeps its share of the work."""
    tls: Annotated[Tls | None, Shorthand(_on_or_off, form="boolean")] = None
    """Turns on TLS. It is `true`, or a table of certificates."""
    sasl: Sasl | None = None
    """Log in with a name and a password, or with OAuth2 client credentials."""
    _declared: dict[str, str] = PrivateAttr(default={})

    @property
    def declared_topics(self) -> dict[str, str]:
        """The topic of each source in `[sources]`, with its format."""
        return self._declared

    @property
    def required_topics(self) -> list[str]:
        """The topics without which a worker reads nothing. A table's topic may appear with its first row."""
        is_optional = self._declared and "source_topics" not in self.model_fields_set
        return [*([] if is_optional else self.source_topics), *self.session_topics]

    def declare(self, topics: dict[str, str]) -> None:
        """Add the topics of `[sources]`, and check the whole set. Raise ValueError."""
        self._declared = topics
        if both := topics.keys() & {*self.required_topics, self.heartbeat_topic}:
            raise ValueError(f"{min(both)} is the topic of a declared source, so [kafka] may not name it too")
        if not self.sources:
            raise ValueError(
                "there is nothing to read: source_topics and session_topics are both empty, "
                "and no source has a topic"
            )
        if self.heartbeat_topic and not (self.source_topics or "debezium" in topics.values()):
            raise ValueError("heartbeat_topic is for the connector behind source_topics, which is empty")

    @property
    def is_msk_serverless(self) -> bool:
        return any(map(_MSK_SERVERLESS.search, self.brokers))

    @property
    def sources(self) -> list[str]:
        return list(dict.fromkeys([*self.source_topics, *self.session_topics, *self._declared]))

    @property
    def topics_read(self) -> list[str]:
        return [*self.sources, self.heartbeat_topic] if self.heartbeat_topic else self.sources

    def replication(self, brokers: int = USUAL_REPLICAS) -> Replication:
        """Return the replication that a topic should have in a cluster of this many brokers."""
        replicas = self.replication_factor or max(min(USUAL_REPLICAS, brokers), self.min_insync_replicas or 1)
        return Replication(replicas, self.min_insync_replicas or (2 if replicas > 2 else 1))

    @model_validator(mode="after")
    def _can_be_in_sync(self) -> Self:
        replicas, in_sync = self.replication()
        if in_sync > replicas:
            raise ValueError("min_insync_replicas may not be more than replication_factor")
        return self

    @model_validator(mode="after")
    def _one_kind_a_topic(self) -> Self:
        if both := set(self.source_topics) & set(self.session_topics):
            raise ValueError(f"{both.pop()} is in both source_topics and session_topics")
        return self

    @model_validator(mode="after")
    def _can_hear_heartbeats(self) -> Self:
        if self.heartbeat_topic in self.sources:
            raise ValueError(f"{self.heartbeat_topic} is the heartbeat_topic, so it may not be a source too")
        if self.heartbeat_timeout < _LEAST_HEARTBEAT_TIMEOUT:
            raise ValueError("heartbeat_timeout must be at least 2s")
        return self
