"""The configuration file, with the files that it includes."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from tailwatch.config.absent import secrets_optional
from tailwatch.config.document import Model, Table, read_toml, validate
from tailwatch.config.environment import override, variable_for
from tailwatch.config.heartbeat import HeartbeatSinkSettings
from tailwatch.config.http import Http, Keyring, Quotas
from tailwatch.config.includes import INCLUDED, Inclusion, Patterns, merge, read_included
from tailwatch.config.insights import Insights
from tailwatch.config.kafka import Kafka
from tailwatch.config.kessel import Kessel
from tailwatch.config.kinds import (
    Duration,
    LocalPath,
    Name,
    Positive,
    Size,
    Whole,
)
from tailwatch.config.monitoring import Log, Metrics
from tailwatch.config.oidc import Oidc
from tailwatch.config.resume import Resume
from tailwatch.config.rules import Configured, SubscriptionSettings, TeamName, TeamSettings, expand
from tailwatch.config.sinks import AnySinkSettings, InsightSinkSettings, KafkaSinkSettings, SinkSettings
from tailwatch.config.sources import SourcesFile
from tailwatch.config.upgrade import Upgrade
from tailwatch.pipeline.basics.errors import did_you_mean
from tailwatch.pipeline.basics.times import DAY, SECOND, format_duration
from tailwatch.pipeline.clock.activity import DEFAULT_WAIT
from tailwatch.pipeline.language.syntax.limits import DEFAULT_LIMITS, Limits
from tailwatch.pipeline.sequencing.sequencer import SequencerSettings
from tailwatch.pipeline.sources.base import BuiltIn, Source

_SEQUENCER = SequencerSettings()
_SECRETS_OF = {
    "webhook": ("url", "secret"),
    "alertmanager": ("url",),
    "heartbeat": ("url",),
    "apprise": ("urls",),
}
_Sinks = dict[Name, Annotated[AnySinkSettings | HeartbeatSinkSettings, Field(discriminator="type")]]
_Documents = dict[Path, dict[str, Any]]
"""The TOML of a configuration, and after it that of each included file."""


def _duration(default: int) -> int:
    return Field(default=format_duration(default))  # type: ignore[return-value]


class Retention(Table):
    """How long data is kept."""

    log: Duration = _duration(_SEQUENCER.duplicate_age)
    """How long events are kept, for one-off queries, cursors, and subscriptions that start in the past."""
    deliveries: Duration = _duration(_SEQUENCER.duplicate_age)
    """How long deliveries are kept, for a reader or a sink that is away."""
    log_bytes: Size | None = None
    """The most that the log may take, compressed. The oldest events go first."""
    deliveries_bytes: Size | None = None
    """The most that deliveries may take, over all shards. The largest users lose theirs first."""
    principal_bytes: Size = 2 * 1024**3
    """The most that one principal's deliveries may take on each shard. Its oldest go first."""
    insights: Duration = _duration(365 * DAY)
    """How long an insight is kept after its last revision."""
    audit: Duration = _duration(90 * DAY)
    """How long the audit log is kept."""
    parked: Duration = _duration(30 * DAY)
    """How long a delivery is kept after a sink has finally failed to take it."""
    dead_letters: Duration = _duration(30 * DAY)
    """How long a rejected record is kept."""
    duplicates: Duration | None = None
    """How long an event id is remembered. By default, as long as `log`, whatever `log_bytes` removes."""
    duplicate_ids: Positive = _SEQUENCER.duplicate_count
    """The most event ids that are remembered."""


class LimitSettings(Table):
    """Bounds on the size of each query, its state and its work."""

    query_bytes: Positive = DEFAULT_LIMITS.query_bytes
    """The greatest length of a query's text."""
    # Checking and evaluating an expression recurse, and Python's stack ends soon after this.
    nesting: Annotated[int, Field(gt=0, le=80), Whole] = DEFAULT_LIMITS.nesting
    """The greatest depth of brackets, `not` and `-`."""
    rows: Positive = DEFAULT_LIMITS.rows
    """The largest `limit`."""
    duration: Duration = _duration(DEFAULT_LIMITS.duration)
    """The longest `window`, `within`, `grace` and `for`."""
    overlap: Positive = DEFAULT_LIMITS.overlap
    """The most windows that one event may be in."""
    steps: Positive = DEFAULT_LIMITS.steps
    """The most steps in a pattern."""
    state_entries: Positive = DEFAULT_LIMITS.state_entries
    """The state entries past which a subscription stops."""
    state_bytes: Size = DEFAULT_LIMITS.state_bytes
    """The size of its state past which a subscription stops."""
    row_values: Positive = DEFAULT_LIMITS.row_values
    """The most values that a query may write into one row."""
    row_bytes: Size = DEFAULT_LIMITS.row_bytes
    """The size of a row, or of a whole ranking, past which a subscription stops."""
    work: Positive = DEFAULT_LIMITS.work
    """The work for one event, in units of about a nanosecond, past which a subscription stops."""

    def for_queries(self) -> Limits:
        return Limits(**{name: getattr(self, name) for name in Limits.__struct_fields__})


class SubscriptionsFile(Table):
    """The part of a configuration that a backtest needs."""

    include: Patterns = []
    """Patterns of files with more subscriptions, teams and sinks, such as `rules/*.toml`."""
    subscriptions: dict[Name, SubscriptionSettings] = {}
    """Queries that run with nobody connected, by name."""
    teams: dict[TeamName, TeamSettings] = {}
    """What differs from team to team, in the subscriptions that list teams."""
    limits: LimitSettings = Field(default_factory=LimitSettings)
    """Bounds on each query."""

    @classmethod
    def load_part(cls, path: Path) -> "SubscriptionsFile":
        documents = _read_all(path, {})
        for document in documents.values():
            for key in document.keys() - SubscriptionsFile.model_fields.keys():
                del document[key]
        for table in merge(documents, "subscriptions").values():
            if isinstance(table, dict):
                table.pop("start", None)
                table.pop("sinks", None)
        return _build(SubscriptionsFile, documents, {})

    def configured(self) -> list[Configured]:
        """Every subscription, with one for each team of a rule that has teams."""
        return expand(self.subscriptions, self.teams)

    @model_validator(mode="after")
    def _rules_expand(self) -> Self:
        self.configured()
        return self


class Settings(SourcesFile, SubscriptionsFile):
    """The whole configuration of `tailwatch serve` or `tailwatch worker`."""

    data_dir: LocalPath = Path("var")
    """Where the tables are kept. One process at a time may use it."""
    policy: LocalPath | None = None
    """The policy file. Without one, subscriptions have no principal and see everything."""
    shards: Annotated[int, Field(gt=0, le=256), Whole] = 4
    """Into how many groups the subscriptions are divided. A restart with another number moves the data."""
    memory: Size = 1024**3
    """What the whole process aims to stay within. Its caches are sized from this."""
    standby: bool = True
    """Whether a worker keeps copies of the other workers' shards, so that it can take over quickly."""
    session_workspace: str | None = None
    """The workspace of agent sessions that name none."""
    source_wait: Duration = _duration(DEFAULT_WAIT)
    """The longest that the clock waits for a busy source that has stopped, if there is no heartbeat topic."""
    kafka: Kafka | None = None
    """The cluster, for a worker or a Kafka sink."""
    metrics: Metrics = Field(default_factory=Metrics)
    """Metrics and probes."""
    log: Log = Field(default_factory=Log)
    """What the process writes to stderr."""
    http: Http = Field(default_factory=Http)
    """The HTTP API."""
    oidc: Oidc | None = None
    """Accept an issuer's JWTs as bearer tokens."""
    kessel: Kessel | None = None
    """Make Kessel the authorizer. It needs the `kessel` extra."""
    revocation_delay: Duration = _duration(30 * SECOND)
    """How long an answer from Kessel may be relied on."""
    insights: Insights = Field(default_factory=Insights)
    """Rules for insights."""
    keyring: Keyring | None = None
    """The keys that seal cursors and secret parameters."""
    quotas: Quotas = Field(default_factory=Quotas)
    """What each principal may ask of the API."""
    retention: Retention = Field(default_factory=Retention)
    """How long things are kept."""
    upgrade: Upgrade = Field(default_factory=Upgrade)
    """A guard against taking up a newer stored format by accident."""
    resume: Resume = Field(default_factory=Resume)
    """Where the server looks for agents' own records of their sessions."""
    sinks: _Sinks = {}
    """Where deliveries go, by name."""

    @classmethod
    def load(cls, path: Path) -> "Settings":
        return _build(cls, _read_all(path, os.environ), os.environ)

    @classmethod
    def read(cls, path: Path) -> "Settings":
        """Load the files alone, without the overrides from the environment."""
        return _build(cls, _read_all(path, {}), {})

    @classmethod
    def load_without_secrets(cls, path: Path) -> "Settings":
        """Load it where secrets may be absent, so it can be examined but not run. See `absent.py`.

        A password, or a sink's URL or signing secret, that the file leaves out is taken to come from its
        `TAILWATCH_*` variable.
        """
        documents = _read_all(path, os.environ)
        kafka = documents[path].get("kafka")
        logins = {("kafka", "sasl"): isinstance(kafka, dict) and kafka.get("sasl")}
        for keys, login in (logins | {("kessel",): documents[path].get("kessel")}).items():
            for name, secret in (("username", "password"), ("client_id", "client_secret")):
                if isinstance(login, dict) and name in login:
                    login.setdefault(secret, {"env": variable_for(*keys, secret)})
        for name, sink in merge(documents, "sinks").items():
            for secret in _SECRETS_OF.get(str(sink.get("type")), ()) if isinstance(sink, dict) else ():
                sink.setdefault(secret, {"env": variable_for("sinks", name, secret)})
        with secrets_optional():
            return _build(cls, documents, os.environ)

    @property
    def delivery_sinks(self) -> dict[str, SinkSettings]:
        """The sinks that a subscription may name, which are all but the heartbeats."""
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
            sources |= dict.fromkeys(kafka.source_topics, BuiltIn("kessel"))
            workspace = kafka.session_workspace or self.session_workspace
            sources |= dict.fromkeys(kafka.session_topics, BuiltIn("sessions", workspace))
        sources.update(self.built_sources().items())
        return SequencerSettings(
            self.retention.duplicates or self.retention.log,
            self.retention.duplicate_ids,
            sources,
            BuiltIn("either", self.session_workspace),
            self.source_wait,
        )

    @model_validator(mode="after")
    def _has_sources(self) -> Self:
        if self.kafka:
            declared = (each for each in self.sources.values() if each.format != "file")
            self.kafka.declare({each.topic: each.format for each in declared if each.topic})
        return self

    @model_validator(mode="after")
    def _sinks_exist(self) -> Self:
        for each in self.configured():
            for sink in each.settings.sinks:
                if isinstance(self.sinks.get(sink), HeartbeatSinkSettings):
                    raise ValueError(f"{each.place}: {sink!r} is a heartbeat, and takes no deliveries")
                if sink not in self.sinks:
                    raise ValueError(
                        f"{each.place}: there is no sink {sink!r}{did_you_mean(sink, self.sinks)}"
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


class _IncludedFile(Table):
    subscriptions: dict[Name, SubscriptionSettings] = {}
    teams: dict[TeamName, TeamSettings] = {}
    sinks: _Sinks = {}


def read_inclusion(path: Path) -> Inclusion:
    return validate(Inclusion, _read_first(path, os.environ), path)


def _read_first(path: Path, variables: Mapping[str, str]) -> dict[str, Any]:
    """Read the configuration itself, with the variables that decide what it includes."""
    deciding = {
        name: variables[name] for name in map(variable_for, Inclusion.model_fields) if name in variables
    }
    return override(Settings, read_toml(path, "configuration"), deciding)


def _read_all(path: Path, variables: Mapping[str, str]) -> _Documents:
    document = _read_first(path, variables)
    return {path: document} | read_included(path, document)


def _build(model: type[Model], documents: _Documents, variables: Mapping[str, str]) -> Model:
    """Validate each included file by itself first, so that errors name it and paths are relative to it."""
    path, *included = documents
    tables = [table for table in INCLUDED if table in model.model_fields]
    whole = documents[path] | {table: merge(documents, table) for table in tables}
    override(model, whole, variables)
    for file in included:
        own = {
            table: {name: whole[table][name] for name in named if name in whole[table]}
            for table, named in documents[file].items()
            if isinstance(whole[table], dict)
        }
        part = validate(_IncludedFile, own, file)
        for rule in part.subscriptions.values():
            rule.note_file(file)
        for table in own:
            whole[table] |= getattr(part, table)
    return validate(model, whole, path)
