"""What a process notes as it runs, because it cannot be looked up later."""

from collections import Counter
from collections.abc import Sequence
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
    name: str
    stage: Stage
    restarts: int = 0
    obstacle: str | None = None
    """What keeps it from running."""


class KafkaState(NamedTuple):
    silence: float
    """Seconds since Kafka last answered."""
    replica_lag: int
    replica_delay: float
    source_lag: dict[str, int]
    topic_warnings: Sequence[str] = ()


class ConnectorState(NamedTuple):
    heartbeat_topic: str
    delay_seconds: float
    silence_seconds: float
    is_silent: bool
    lacks_events: bool = False


class Vitals:
    """The counts are since the process started."""

    def __init__(self) -> None:
        self.url = ""
        """Where other workers reach this one."""
        self.records: Counter[str] = Counter()
        """By the fields of `Counts`."""
        self.rejected_at: int | None = None
        self.source_gaps = 0
        self.connector: ConnectorState | None = None
        """While this process is the sequencer, and has a heartbeat topic."""
        self.past_deliveries: Counter[str] = Counter()
        """By kind, of the shard runners that have ended."""
        self.expired_early_bytes: Counter[str] = Counter()
        """Of deliveries, by the setting that left no room for them."""
        self.over_budget_at: dict[str | None, int] = {}
        """When each principal last had stored more deliveries than its budget."""
        self.refused_files: dict[str, str] = {}
        """Why the last edit to the policy, or to the configuration, was not taken up."""
        self.wedged: list[str] = []
        self.heartbeats: Counter[str] = Counter()
        self.heartbeat_failures: Counter[str] = Counter()
        self.heartbeat_causes: dict[str, str] = {}
        """Of each heartbeat sink whose last attempt failed."""

    def count_records(self, before: Counts, after: Counts, wall: int) -> None:
        self.records.update({name: count - getattr(before, name) for name, count in asdict(after).items()})
        if after.rejected > before.rejected:
            self.rejected_at = wall
