"""The configuration file."""

import os
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from agents.config.alerts import AlertSettings
from agents.config.document import Table, read_toml, validate
from agents.config.environment import override
from agents.config.heartbeat import HeartbeatSinkSettings
from agents.config.http import Http, Keyring, Quotas
from agents.config.insights import Insights
from agents.config.kafka import Kafka
from agents.config.kessel import Kessel
from agents.config.kinds import (
    Duration,
    Listed,
    LocalPath,
    Name,
    ParameterValue,
    Positive,
    Size,
    Start,
)
from agents.config.monitoring import Log, Metrics
from agents.config.oidc import Oidc
from agents.config.resume import Resume
from agents.config.sinks import AnySinkSettings, InsightSinkSettings, KafkaSinkSettings, SinkSettings
from agents.config.upgrade import Upgrade
from pipeline.errors import did_you_mean
from pipeline.language.limits import DEFAULT_LIMITS, Limits
from pipeline.sequencer import SequencerSettings, Source
from pipeline.times import DAY, SECOND, format_duration

_SEQUENCER = SequencerSettings()


def _duration(default: int) -> int:
    return Field(default=format_duration(default))  # type: ignore[return-value]


class Retention(Table):
    log: Duration = _duration(_SEQUENCER.duplicate_age)
    deliveries: Duration = _duration(_SEQUENCER.duplicate_age)
    log_bytes: Size | None = None
    deliveries_bytes: Size | None = None
    """Over all shards."""
    insights: Duration = _duration(365 * DAY)
    """From an insight's last revision."""
    audit: Duration = _duration(90 * DAY)
    parked: Duration = _duration(30 * DAY)
    dead_letters: Duration = _duration(30 * DAY)
    duplicates: Duration | None = None
    """How long an event id is remembered. By default, as long as the log that it is rebuilt from."""
    duplicate_ids: Positive = _SEQUENCER.duplicate_count

    @model_validator(mode="after")
    def _ids_fit_in_the_log(self) -> Self:
        if (self.duplicates or 0) > self.log:
            raise ValueError("duplicates may not be longer than log, from which the ids are rebuilt")
        return self


class LimitSettings(Table):
    query_bytes: Positive = DEFAULT_LIMITS.query_bytes
    # Checking and evaluating an expression recurse, and Python's stack ends soon after this.
    nesting: Annotated[Positive, Field(le=80)] = DEFAULT_LIMITS.nesting
    rows: Positive = DEFAULT_LIMITS.rows
    duration: Duration = _duration(DEFAULT_LIMITS.duration)
    overlap: Positive = DEFAULT_LIMITS.overlap
    steps: Positive = DEFAULT_LIMITS.steps
    state_entries: Positive = DEFAULT_LIMITS.state_entries

    def for_queries(self) -> Limits:
        return Limits(**{name: getattr(self, name) for name in Limits.__struct_fields__})


class SubscriptionSettings(Table):
    principal: str | None = None
    query: str
    parameters: dict[str, ParameterValue] = {}
    start: Start = "now"
    sinks: Annotated[list[str], Listed] = []
    alert: AlertSettings | None = None
    paused: bool = False


class SubscriptionsFile(Table):
    """What a backtest needs of a configuration."""

    subscriptions: dict[Name, SubscriptionSettings] = {}
    limits: LimitSettings = Field(default_factory=LimitSettings)

    @classmethod
    def load_part(cls, path: Path) -> "SubscriptionsFile":
        document = {
            key: value for key, value in read_toml(path, "configuration").items() if key in cls.model_fields
        }
        if isinstance(tables := document.get("subscriptions"), dict):
            for table in tables.values():
                if isinstance(table, dict):
                    table.pop("start", None)
                    table.pop("sinks", None)
        return validate(SubscriptionsFile, document, path)


class Settings(SubscriptionsFile):
    data_dir: LocalPath = Path("var")
    policy: LocalPath | None = None
    shards: Annotated[Positive, Field(le=256)] = 4
    memory: Size = 1024**3
    """What the whole process aims to stay within. Its caches are sized from this."""
    standby: bool = True
    """Whether a worker keeps the shards that others run warm."""
    session_workspace: str | None = None
    """Of the agent sessions that name none."""
    kafka: Kafka | None = None
    metrics: Metrics = Field(default_factory=Metrics)
    log: Log = Field(default_factory=Log)
    http: Http = Field(default_factory=Http)
    oidc: Oidc | None = None
    kessel: Kessel | None = None
    revocation_delay: Duration = _duration(30 * SECOND)
    """How long an answer from Kessel may be relied on."""
    insights: Insights = Field(default_factory=Insights)
    keyring: Keyring | None = None
    quotas: Quotas = Field(default_factory=Quotas)
    retention: Retention = Field(default_factory=Retention)
    upgrade: Upgrade = Field(default_factory=Upgrade)
    resume: Resume = Field(default_factory=Resume)
    sinks: dict[Name, Annotated[AnySinkSettings | HeartbeatSinkSettings, Field(discriminator="type")]] = {}

    @classmethod
    def load(cls, path: Path) -> "Settings":
        return validate(cls, override(cls, read_toml(path, "configuration"), os.environ), path)

    @classmethod
    def read(cls, path: Path) -> "Settings":
        """The file alone, whatever the environment says."""
        return validate(cls, read_toml(path, "configuration"), path)

    @property
    def delivery_sinks(self) -> dict[str, SinkSettings]:
        """Those that a subscription may name."""
        return {name: each for name, each in self.sinks.items() if isinstance(each, SinkSettings)}

    @property
    def heartbeat_sinks(self) -> dict[str, HeartbeatSinkSettings]:
        return {name: each for name, each in self.sinks.items() if isinstance(each, HeartbeatSinkSettings)}

    @property
    def delivery_bytes_per_shard(self) -> int | None:
        total = self.retention.deliveries_bytes
        return total and total // self.shards

    def for_sequencer(self) -> SequencerSettings:
        sources: dict[str | None, Source] = {}
        if kafka := self.kafka:
            sources |= dict.fromkeys(kafka.source_topics, Source("kessel"))
            workspace = kafka.session_workspace or self.session_workspace
            sources |= dict.fromkeys(kafka.session_topics, Source("sessions", workspace))
        return SequencerSettings(
            self.retention.duplicates or self.retention.log,
            self.retention.duplicate_ids,
            sources,
            Source("either", self.session_workspace),
        )

    @model_validator(mode="after")
    def _sinks_exist(self) -> Self:
        for name, subscription in self.subscriptions.items():
            for sink in subscription.sinks:
                if sink in self.heartbeat_sinks:
                    raise ValueError(
                        f"subscriptions.{name}: {sink!r} is a heartbeat, and takes no deliveries"
                    )
                if sink not in self.sinks:
                    raise ValueError(
                        f"subscriptions.{name}: there is no sink {sink!r}{did_you_mean(sink, self.sinks)}"
                    )
        for name, settings in self.sinks.items():
            if isinstance(settings, InsightSinkSettings) and self.insights.refuses(settings.kind):
                raise ValueError(f"sinks.{name} would propose a kind that is listed as sensitive")
            if isinstance(settings, KafkaSinkSettings):
                if self.kafka is None:
                    raise ValueError(f"sinks.{name} writes to Kafka, so there must be a [kafka] table")
                if settings.topic in self.kafka.topics_read:
                    raise ValueError(f"sinks.{name} would write to {settings.topic}, which is a source")
        return self
