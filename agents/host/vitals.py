"""The counters and states that a process keeps for its status and metrics."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from msgspec.structs import asdict

from tailwatch.pipeline.sequencing.sequencer import Counts

SEQUENCER = "sequencer"
Stage = Literal["running", "starting", "elsewhere"]
OUTBOX_ADVICE = (
    "Kessel writes no events with its default, `storage.outbox-mode: none`: set that to `wal`, "
    "or check that kafka.source_topics names the connector's topic"
)


def shard_duty(number: int) -> str:
    return f"shard-{number}"


class DutyState(NamedTuple):
    """The state of one duty, as this process sees it."""

    name: str
    stage: Stage
    restarts: int = 0
    obstacle: str | None = None
    """What keeps it from running."""


class KafkaState(NamedTuple):
    """How well a worker is keeping up with Kafka."""

    silence: float
    """Seconds since Kafka last answered."""
    replica_lag: int
    replica_delay: float
    source_lag: dict[str, int]
    topic_warnings: Sequence[str]
    reading: Mapping[str, list[int]]
    """The source partitions that this worker fetches and decodes, by topic."""
    reader_faults: Sequence[str]
    """On the sequencer's worker, why each reader that it cannot use has failed."""


class ConnectorState(NamedTuple):
    """What the heartbeats show of Kessel's connector."""

    heartbeat_topic: str
    delay_seconds: float
    silence_seconds: float
    is_silent: bool
    lacks_events: bool = False


class Vitals:
    """What has happened since this process started."""

    def __init__(self) -> None:
        self.url = ""
        """Where other workers reach this one."""
        self.records: Counter[str] = Counter()
        """Source records by outcome, named as the fields of `Counts`."""
        self.records_read = 0
        """The source records that this process has fetched and decoded."""
        self.rejected_at: int | None = None
        self.source_gaps = 0
        self.connector: ConnectorState | None = None
        """This is set only while this process is the sequencer and has a heartbeat topic."""
        self.past_deliveries: Counter[str] = Counter()
        """The deliveries of the shard runners that have ended, by kind."""
        self.expired_early_bytes: Counter[str] = Counter()
        """The bytes of deliveries that expired early, by the setting that left no room."""
        self.over_budget_at: dict[str | None, int] = {}
        """When each principal was last over its budget for deliveries."""
        self.refused_files: dict[str, str] = {}
        """Why the last edit to the policy, or to the configuration, was refused."""
        self.source_faults: dict[str, str] = {}
        """Why a declared source is not being followed, by its name or its topic."""
        self.wedged: list[str] = []
        self.heartbeats: Counter[str] = Counter()
        self.heartbeat_failures: Counter[str] = Counter()
        self.heartbeat_causes: dict[str, str] = {}
        """The cause for each heartbeat sink whose last attempt failed."""

    def count_records(self, before: Counts, after: Counts, wall: int) -> None:
        self.records.update({name: count - getattr(before, name) for name, count in asdict(after).items()})
        if after.rejected > before.rejected:
            self.rejected_at = wall
