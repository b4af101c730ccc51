"""How one worker is doing, and how all are. The metrics, the status and the heartbeat all read these."""

from typing import Literal

from pydantic import ConfigDict, Field

from tailwatch.agents.host.vitals import Stage
from tailwatch.models.subscriptions import Body


class Part(Body):
    # During an upgrade, a report may come from a newer worker.
    model_config = ConfigDict(extra="ignore", populate_by_name=True)


class DutyReport(Part):
    name: str
    stage: Stage
    restarts: int
    obstacle: str | None


class StoppedSubscription(Part):
    name: str
    principal: str | None
    configured: bool
    reason: str | None = None
    by_operator: bool = False


class ShardReport(Part):
    number: int
    lag: int
    """Entries of its worker's replica that it has yet to read."""
    delay_seconds: float
    """How far the first of those is behind the replica's clock."""
    subscriptions: dict[str, int]
    """By stage."""
    stopped: list[StoppedSubscription]
    """The first few, those of the configuration first."""
    state_entries: int
    largest_state: int
    largest_subscription: str | None
    delivery_bytes: int = 0
    largest_delivery_bytes: int = 0
    """Of the principal that stores most."""


class SinkReport(Part):
    name: str
    backlog: int = 0
    delay_seconds: float = 0
    """The age of the oldest delivery of the backlog."""
    parked: int = 0
    firing: int = 0
    failing_seconds: float = 0
    cause: str | None = None
    paused: bool = False
    refusal: str | None = None
    sent: int = 0
    failures: int = 0
    held_back: int = 0
    ever_parked: int = 0
    lost: int = 0


class HeartbeatReport(Part):
    name: str
    sent: int
    failures: int
    cause: str | None


class KafkaReport(Part):
    silence_seconds: float
    replica_lag: int
    """In offsets of the log topic."""
    replica_delay_seconds: float
    source_lag: dict[str, int]
    """By topic. Only the sequencer knows it."""
    topic_warnings: list[str] = Field(default_factory=list)
    """What is unsafe in the settings of the worker's own topics."""


class GapReport(Part):
    """The last time that records of a source topic were, or may have been, lost unread."""

    topic: str
    found_at: str
    cause: str


class ConnectorReport(Part):
    heartbeat_topic: str | None = None
    source: str | None = None
    """Without a heartbeat topic, the busy source for which the clock waits."""
    waits_until: str | None = None
    """When the clock stops waiting for that source, at the latest."""
    delay_seconds: float
    """How long its heartbeats have been missing, or how old its backlog is, whichever is more."""
    silence_seconds: float
    is_silent: bool
    """For longer than the heartbeat timeout."""
    lacks_events: bool = False
    """There are heartbeats, but the source topics have never had a record."""


class KesselReport(Part):
    """What Kessel's answers have shown to be wrong with its setup or ours."""

    allows_all: bool
    missing_permissions: dict[str, list[str]]
    """Those that its schema lacks, each with the resource types that are denied for it."""
    unnameable_principals: list[str]
    """The first few in use that SpiceDB cannot name, other than those below."""
    unnameable_in_configuration: list[str]
    """The first few that own a subscription of the configuration."""


class WorkerReport(Part):
    """Counts of what has happened are since the worker started."""

    url: str
    version: str
    log_format: int
    reads_format: int
    host: Literal["worker", "serve"]
    unready: str | None
    wedged: list[str]
    log_seq: int
    clock_delay_seconds: float | None
    max_delay_seconds: float
    kafka: KafkaReport | None
    connector: ConnectorReport | None = None
    """From a heartbeat topic, which only the sequencer reads, or else while the clock waits for a source."""
    clock_skew_seconds: float = 0
    duties: list[DutyReport]
    shards: list[ShardReport]
    sinks: list[SinkReport]
    heartbeats: list[HeartbeatReport]
    records: dict[str, int]
    """By outcome."""
    last_rejected_at: str | None
    source_gaps: int
    recent_gaps: list[GapReport] = Field(default_factory=list)
    """Of the last week, whichever worker found them."""
    deliveries: dict[str, int]
    """By kind."""
    expired_early_bytes: dict[str, int] = Field(default_factory=dict)
    """Of deliveries, by the setting that left no room for them."""
    over_budget: list[str] = Field(default_factory=list)
    """The first few principals whose deliveries have expired early in the last day, for their own budget."""
    state_limit: int
    open_streams: int
    lapsed_principals: int
    kessel: KesselReport = KesselReport(
        allows_all=False, missing_permissions={}, unnameable_principals=[], unnameable_in_configuration=[]
    )
    refused_files: dict[str, str]
    disk_used_bytes: int
    disk_free_bytes: int
    disk_size_bytes: int
    memory_bytes: int
    memory_budget_bytes: int


class Installation(Part):
    well: bool
    """There are no problems."""
    flowing: bool
    """The clock advances, and every shard runs and keeps up. Heartbeats are sent only while this holds."""
    problems: list[str]
    warnings: list[str]
    owners: dict[str, str | None]
    """The URL of the worker that runs each duty."""
    sinks: list[SinkReport]
    """Over all workers."""
    workers: list[WorkerReport]
    """Those that answered. The first is the one that was asked."""
    silent_workers: list[str]
