"""The reports of one worker and of the whole installation, from which metrics and status are made."""

from typing import Literal

from pydantic import ConfigDict, Field

from tailwatch.agents.host.vitals import Stage
from tailwatch.models.requests import Body


class Part(Body):
    """A part of a report. It ignores unknown keys, since during an upgrade a newer worker may send it."""

    model_config = ConfigDict(extra="ignore", populate_by_name=True)


class DutyReport(Part):
    """The state of one duty on one worker: the sequencer, or a shard."""

    name: str
    stage: Stage
    restarts: int
    obstacle: str | None


class StoppedSubscription(Part):
    """A durable subscription that has stopped, and why."""

    name: str
    principal: str | None
    configured: bool
    reason: str | None = None
    by_operator: bool = False


class ShardReport(Part):
    """One shard's lag, subscriptions and storage."""

    number: int
    lag: int
    """How many entries of its worker's replica it has yet to read."""
    delay_seconds: float
    """How far the first unread entry is behind the replica's clock."""
    subscriptions: dict[str, int]
    """The number of subscriptions in each stage."""
    stopped: list[StoppedSubscription]
    """The first few stopped subscriptions. Those of the configuration come first."""
    state_entries: int
    largest_state: int
    largest_subscription: str | None
    delivery_bytes: int = 0
    largest_delivery_bytes: int = 0
    """The bytes of deliveries of the principal that stores most."""


class SinkReport(Part):
    """One sink's backlog, failures and counts."""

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
    """One heartbeat sink's counts, and the cause if it is failing."""

    name: str
    sent: int
    failures: int
    cause: str | None


class KafkaReport(Part):
    """How well a worker keeps up with Kafka."""

    silence_seconds: float
    replica_lag: int
    """How many offsets of the log topic the replica has yet to read."""
    replica_delay_seconds: float
    source_lag: dict[str, int]
    """The unread offsets of each source topic. Only the sequencer's worker knows them."""
    topic_warnings: list[str] = Field(default_factory=list)
    """What is unsafe in the settings of the worker's own topics."""
    reading: dict[str, list[int]] = Field(default_factory=dict)
    """The source partitions that this worker fetches and decodes, by topic."""
    records_read: int = 0
    """How many source records it has fetched and decoded."""
    reader_faults: list[str] = Field(default_factory=list)
    """Why the sequencer cannot use some workers' readers. Only the sequencer's worker knows."""


class GapReport(Part):
    """The last time that records of a source topic were, or may have been, lost unread."""

    topic: str
    found_at: str
    cause: str


class ConnectorReport(Part):
    """How far behind the connector, or a source that the clock waits for, is."""

    heartbeat_topic: str | None = None
    source: str | None = None
    """Without a heartbeat topic, the busy source for which the clock waits."""
    waits_until: str | None = None
    """When the clock stops waiting for that source, at the latest."""
    delay_seconds: float
    """How long its heartbeats have been missing, or how old its backlog is, whichever is more."""
    silence_seconds: float
    is_silent: bool
    """Whether it has been silent for longer than the heartbeat timeout."""
    lacks_events: bool = False
    """Whether heartbeats arrive although the source topics have never had a record."""


class KesselReport(Part):
    """What Kessel's answers have shown to be wrong with its setup or ours."""

    allows_all: bool
    missing_permissions: dict[str, list[str]]
    """The permissions that its schema lacks, each with the resource types that are therefore denied."""
    unnameable_principals: list[str]
    """The first few principals in use that SpiceDB cannot name, other than those of the configuration."""
    unnameable_in_configuration: list[str]
    """The first few such principals that own a subscription of the configuration."""


class WorkerReport(Part):
    """How one worker is doing. Its counts are since it started."""

    url: str
    version: str
    log_format: int
    reads_format: int
    host: Literal["worker", "serve"]
    unready: str | None
    wedged: list[str]
    log_seq: int
    log_floor: int = 0
    """Retention has removed the entries up to here from its replica."""
    ids_floor: int = 0
    """The event ids of the entries up to here have expired, and are deleted."""
    clock_delay_seconds: float | None
    max_delay_seconds: float
    kafka: KafkaReport | None
    connector: ConnectorReport | None = None
    """With a heartbeat topic, only the sequencer has this. Without one, it is set while the clock waits."""
    clock_skew_seconds: float = 0
    duties: list[DutyReport]
    shards: list[ShardReport]
    sinks: list[SinkReport]
    heartbeats: list[HeartbeatReport]
    records: dict[str, int]
    """The number of sequenced records with each outcome."""
    last_rejected_at: str | None
    source_gaps: int
    recent_gaps: list[GapReport] = Field(default_factory=list)
    """The gaps of the last week, whichever worker found them."""
    deliveries: dict[str, int]
    """The number of stored deliveries of each kind."""
    expired_early_bytes: dict[str, int] = Field(default_factory=dict)
    """The bytes of deliveries that expired early, by the setting that left no room for them."""
    over_budget: list[str] = Field(default_factory=list)
    """The first few principals whose own budget made their deliveries expire early in the last day."""
    state_limit: int
    open_streams: int
    lapsed_principals: int
    kessel: KesselReport = KesselReport(
        allows_all=False, missing_permissions={}, unnameable_principals=[], unnameable_in_configuration=[]
    )
    refused_files: dict[str, str]
    source_faults: tuple[str, ...] = ()
    disk_used_bytes: int
    disk_free_bytes: int
    disk_size_bytes: int
    memory_bytes: int
    memory_budget_bytes: int


class Installation(Part):
    """How all workers are doing together, and what is wrong."""

    well: bool
    """Whether there are no problems."""
    flowing: bool
    """Whether the clock advances and every shard keeps up. Heartbeats are sent only while this holds."""
    problems: list[str]
    warnings: list[str]
    owners: dict[str, str | None]
    """The URL of the worker that runs each duty."""
    sinks: list[SinkReport]
    """Each sink's figures, added up over all workers."""
    workers: list[WorkerReport]
    """The workers that answered. The first is the one that was asked."""
    silent_workers: list[str]
