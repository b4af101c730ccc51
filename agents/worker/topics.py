"""The worker's own topics."""

import asyncio
import logging

from agents.config.settings import Settings
from agents.config.sinks import KafkaSinkSettings
from agents.kafka.admin import Admin, TopicSpec
from agents.sinks.kafka import alert_topic
from pipeline.errors import TailwatchError
from pipeline.times import DAY, HOUR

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
        shards, retention = settings.shards, settings.retention
        self._internal = [
            TopicSpec(self.owners, shards + 1, {}),
            TopicSpec(self.log, 1, _kept_for(retention.log, retention.log_bytes)),
            TopicSpec(self.commands, 1, _kept_for(HOUR)),
            TopicSpec(self.audit, 1, _kept_for(retention.audit)),
            TopicSpec(self.resources, 1, _COMPACTED),
            TopicSpec(self.insights, 1, _COMPACTED | _FORGETFUL),
            TopicSpec(self.state, shards, _COMPACTED),
            TopicSpec(
                self.deliveries, shards, _kept_for(retention.deliveries, settings.delivery_bytes_per_shard)
            ),
        ]
        alerts = [
            alert_topic(sink) for sink in settings.sinks.values() if isinstance(sink, KafkaSinkSettings)
        ]
        self._public = [TopicSpec(self.dead_letters, 1, _kept_for(30 * DAY)), *alerts]

    async def prepare(self, admin: Admin) -> None:
        specs = [*self._internal, *self._public]
        await admin.create_missing(specs)
        while not {spec.name for spec in specs} <= (counts := await admin.partition_counts()).keys():
            await asyncio.sleep(0.1)
        for spec in self._internal:
            if counts[spec.name] != spec.partitions:
                raise TailwatchError(
                    "invalid_parameter",
                    f"{spec.name} has {counts[spec.name]} partitions, but {spec.partitions} are needed; "
                    "`shards` cannot change after the first start, unless `kafka.prefix` does too",
                )
            _check_settings(spec, await admin.settings(spec.name))


def _kept_for(duration: int, size: int | None = None) -> dict[str, str]:
    return {
        "cleanup.policy": "delete",
        "retention.ms": str(duration),
        "retention.bytes": str(size or -1),
        "segment.ms": str(max(HOUR, min(duration, DAY))),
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
