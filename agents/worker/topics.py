"""The worker's own topics."""

import asyncio
import logging
import time
from collections.abc import Iterator, Mapping

from agents.config.kafka import Replication
from agents.config.settings import Settings
from agents.config.sinks import KafkaSinkSettings
from agents.kafka.admin import Admin, MissingTopicsError, TopicSpec
from agents.sinks.kafka import alert_topic
from pipeline.errors import TailwatchError
from pipeline.times import DAY, HOUR, SECOND
from tables.memory import MIB

TOMBSTONE_LIFE = 7 * DAY
_COMPACTED = {
    "cleanup.policy": "compact",
    "delete.retention.ms": str(TOMBSTONE_LIFE),
    # A reader that is filling a table must not have a value compacted away for one beyond where it stops.
    "min.compaction.lag.ms": str(HOUR),
    "segment.bytes": str(128 * 1024 * 1024),
}
# So that the text of a forgotten insight is compacted away within a day, however quiet the topic.
_FORGETFUL = {"max.compaction.lag.ms": str(DAY)}
# Workers check their clocks by it.
_STAMPED = {"message.timestamp.type": "LogAppendTime"}
_APPEAR_SECONDS = 10
log = logging.getLogger(__name__)


class Topics:
    def __init__(self, settings: Settings) -> None:
        assert settings.kafka is not None
        prefix = settings.kafka.prefix
        self.log = f"{prefix}.log"
        self.resources = f"{prefix}.resources-changelog"
        self.state = f"{prefix}.state-changelog"
        self.deliveries = f"{prefix}.deliveries"
        self.dead_letters = f"{prefix}.dead-letters"
        self.commands = f"{prefix}.commands"
        self.insights = f"{prefix}.insights"
        self.audit = f"{prefix}.audit"
        self.owners = f"{prefix}.owners"
        """Empty. Whoever Faust gives partition 0 is the sequencer, and partition n + 1 stands for shard n."""
        self.groups = [f"{prefix}.workers", f"{prefix}.sources"]
        shards, retention = settings.shards, settings.retention
        self._internal = [
            TopicSpec(self.owners, shards + 1, {}),
            TopicSpec(self.log, 1, _kept_for(retention.log, retention.log_bytes)),
            TopicSpec(self.commands, 1, _kept_for(HOUR) | _STAMPED),
            TopicSpec(self.audit, 1, _kept_for(retention.audit)),
            TopicSpec(self.resources, 1, _COMPACTED),
            TopicSpec(self.insights, 1, _COMPACTED | _FORGETFUL),
            TopicSpec(self.state, shards, _COMPACTED),
            TopicSpec(
                self.deliveries, shards, _kept_for(retention.deliveries, settings.delivery_bytes_per_shard)
            ),
        ]
        dead_letters = TopicSpec(self.dead_letters, 1, _kept_for(retention.dead_letters))
        alerts = (
            alert_topic(sink) for sink in settings.sinks.values() if isinstance(sink, KafkaSinkSettings)
        )
        self.alerts = list({spec.name: spec for spec in alerts}.values())
        self.specs = [*self._internal, dead_letters, *self.alerts]

    async def prepare(self, admin: Admin) -> None:
        await admin.create_missing(self.specs)
        counts = await self._partition_counts(admin)
        for spec in self._internal:
            if counts[spec.name] != spec.partitions:
                raise TailwatchError(
                    "invalid_parameter",
                    f"{spec.name} has {counts[spec.name]} partitions, but {spec.partitions} are needed; "
                    "`shards` cannot change after the first start, unless `kafka.prefix` does too",
                )
        for group in self.groups:
            await admin.check_group(group)
        wanted, replicas = await admin.wanted_replication(), await admin.replica_counts()
        for spec in self.specs:
            actual = await admin.settings(spec.name)
            _check_settings(spec, actual)
            for risk in risks(wanted, replicas.get(spec.name, wanted.replicas), actual):
                log.warning("%s %s", spec.name, risk)

    async def _partition_counts(self, admin: Admin) -> dict[str, int]:
        """A new topic takes a moment to be listed, and one that we may create but not describe never is."""
        deadline = time.monotonic() + _APPEAR_SECONDS
        while True:
            counts = await admin.partition_counts()
            missing = [spec.name for spec in self.specs if spec.name not in counts]
            if not missing:
                return counts
            if time.monotonic() > deadline:
                raise MissingTopicsError(missing)
            await asyncio.sleep(0.1)


def risks(wanted: Replication, replicas: int, actual: Mapping[str, str]) -> Iterator[str]:
    """How a topic could lose what Kafka has acknowledged, or stop taking more."""
    if replicas < wanted.replicas:
        yield f"has a replication factor of only {replicas}; raise it to {wanted.replicas}"
    if not actual:
        yield "cannot be checked for safe settings; permit DescribeConfigs on it"
        return
    in_sync = int(actual.get("min.insync.replicas", wanted.in_sync))
    if in_sync < wanted.in_sync:
        yield f"could lose acknowledged records; raise its min.insync.replicas to {wanted.in_sync}"
    elif in_sync > wanted.in_sync and in_sync >= replicas:
        yield f"takes no writes while a broker restarts; lower its min.insync.replicas to {wanted.in_sync}"
    if actual.get("unclean.leader.election.enable") == "true":
        yield "could lose acknowledged records; set its unclean.leader.election.enable to false"


def _kept_for(duration: int, size: int | None = None) -> dict[str, str]:
    return {
        "cleanup.policy": "delete",
        "retention.ms": str(duration),
        "retention.bytes": str(size or -1),
        # Kafka removes only whole segments, so a topic passes its limits by one.
        "segment.ms": str(max(10 * SECOND, min(duration // 4, DAY))),
        "segment.bytes": str(max(16 * MIB, min((size or 4096 * MIB) // 4, 1024 * MIB))),
    }


def _check_settings(spec: TopicSpec, actual: dict[str, str]) -> None:
    """Someone else may have made the topic, or the configuration may have changed since."""
    policy = spec.settings.get("cleanup.policy")
    if policy and actual.get("cleanup.policy", policy) != policy:
        message = f"{spec.name} would lose data: change its cleanup.policy to {policy}"
        raise TailwatchError("invalid_parameter", message)
    wanted = int(spec.settings.get("retention.ms", 0))
    if 0 <= int(actual.get("retention.ms", wanted)) < wanted:
        log.warning(
            "%s keeps less than the configured retention; set its retention.ms to %d", spec.name, wanted
        )
