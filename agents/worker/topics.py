"""The worker's own topics."""

import asyncio
import logging
import time
from collections.abc import Mapping
from contextlib import suppress

from tailwatch.agents.kafka.admin import Admin, MissingTopicsError, TopicSpec
from tailwatch.agents.kafka.clients import TRANSIENT_ERRORS
from tailwatch.agents.sinks.kinds.kafka import alert_topic
from tailwatch.agents.worker.topic_checks import TOMBSTONE_LIFE as TOMBSTONE_LIFE
from tailwatch.agents.worker.topic_checks import fault, risks, short_retention, too_long, too_small
from tailwatch.config.settings import Settings
from tailwatch.config.sinks import KafkaSinkSettings
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.basics.times import DAY, HOUR, SECOND
from tailwatch.tables.storage.memory import MIB

_COMPACTED = {
    "cleanup.policy": "compact",
    "delete.retention.ms": str(7 * TOMBSTONE_LIFE),
    # A reader that is filling a table must not have a value compacted away for one beyond where it stops.
    "min.compaction.lag.ms": str(HOUR),
    "segment.bytes": str(128 * 1024 * 1024),
}
# For topics that hold insights' text. A segment rolls after a day, and is then compacted; see rolling.py.
_FORGETFUL = {"max.compaction.lag.ms": str(DAY)}
# Workers check their clocks by it.
_STAMPED = {"message.timestamp.type": "LogAppendTime"}
_APPEAR_SECONDS = 10
_CHECK_SECONDS = 300
_COMPACTION_LAGS = ("min.compaction.lag.ms", "max.compaction.lag.ms")
_RETENTION_TIMES = ("retention.ms", "segment.ms")
log = logging.getLogger(__name__)


class Topics:
    """The names and settings of the worker's topics. It creates the topics, and keeps checking them."""

    def __init__(self, settings: Settings) -> None:
        assert settings.kafka is not None
        self._kafka, prefix = settings.kafka, settings.kafka.prefix
        self.log = f"{prefix}.log"
        self.resources = f"{prefix}.resources-changelog"
        self.state = f"{prefix}.state-changelog"
        self.deliveries = f"{prefix}.deliveries"
        self.dead_letters = f"{prefix}.dead-letters"
        self.commands = f"{prefix}.commands"
        self.insights = f"{prefix}.insights"
        self.audit = f"{prefix}.audit"
        self.owners = f"{prefix}.owners"
        """An empty topic. Whoever owns partition 0 is the sequencer, and partition n + 1 is shard n."""
        self.workers_group = f"{prefix}.workers"
        self.sources_group = f"{prefix}.sources"
        self.groups = [self.workers_group, self.sources_group]
        shards, retention = settings.shards, settings.retention
        self.state_partitions = shards
        """How many partitions of the state changelog may hold records, counting those of former shards."""
        self.forgetful = [
            TopicSpec(self.insights, 1, _COMPACTED | _FORGETFUL),
            TopicSpec(self.state, shards, _COMPACTED | _FORGETFUL),
        ]
        """The compacted topics that can hold an insight's text."""
        self.limits = {
            self.insights: _COMPACTION_LAGS,
            self.state: _COMPACTION_LAGS,
            self.commands: _RETENTION_TIMES,
        }
        """For each topic that can hold an insight's text, the settings that decide how long it stays."""
        self.compaction_lag = DAY
        """The least `max.compaction.lag.ms` of the forgetful topics."""
        self.warnings: list[str] = []
        """What the last check found."""
        self._internal = [
            TopicSpec(self.owners, shards + 1, {}),
            TopicSpec(self.log, 1, _kept_for(retention.log, retention.log_bytes)),
            TopicSpec(self.commands, 1, _kept_for(HOUR) | _STAMPED),
            TopicSpec(self.audit, 1, _kept_for(retention.audit)),
            TopicSpec(self.resources, 1, _COMPACTED),
            *self.forgetful,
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
            if spec.name not in (self.owners, self.state, self.deliveries) and counts[spec.name] != 1:
                message = f"{spec.name} has {counts[spec.name]} partitions, but must have one"
                raise TailwatchError("invalid_parameter", message)
        for group in self.groups:
            await admin.check_group(group)
        if faults := await self._check(admin, may_change=self._kafka.create_topics):
            raise TailwatchError("invalid_parameter", faults[0])

    async def keep_checking(self) -> None:
        """Check the topics periodically, so that the status follows an administrator's changes."""
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            with suppress(*TRANSIENT_ERRORS):  # the follower and the duties log the cause
                async with Admin(self._kafka) as admin:
                    await self._check(admin, may_change=False)

    async def _check(self, admin: Admin, may_change: bool) -> list[str]:
        """Renews the warnings, and returns those that make a topic unusable."""
        wanted, replicas = await admin.wanted_replication(), await admin.replica_counts()
        faults, warnings, lags = [], [], [DAY]
        for spec in self.specs:
            actual = await admin.settings(spec.name)
            if cause := fault(spec, actual):
                faults.append(f"{spec.name} {cause}")
                continue
            found = [
                *short_retention(spec, actual),
                *risks(wanted, replicas.get(spec.name, wanted.replicas), actual),
            ]
            excess = too_long(spec, actual, self.limits.get(spec.name, ()))
            if excess and may_change:
                excess = await self._change(admin, spec, excess)
            if (more := too_small(spec, actual)) and may_change:
                more = await self._change(admin, spec, more)
            if more:
                found.append(f"would drop records that are still retained; set its {_listed(more)}")
            if excess:
                found.append(f"keeps the text of forgotten insights too long; set its {_listed(excess)}")
            warnings += [f"{spec.name} {each}" for each in found]
            if spec in self.forgetful:
                lags.append(int(actual.get("max.compaction.lag.ms", DAY)))
        for warning in warnings:
            if warning not in self.warnings:
                log.warning("%s", warning)
        self.warnings, self.compaction_lag = faults + warnings, min(lags)
        return faults

    async def _change(self, admin: Admin, spec: TopicSpec, wanted: Mapping[str, str]) -> dict[str, str]:
        """Apply the settings where Kafka allows it, and return those left to the administrator."""
        allowed = spec.settings_for(self._kafka, self._kafka.replication())
        changes = {name: value for name, value in wanted.items() if name in allowed}
        if changes and (refusal := await admin.change_settings(spec.name, changes)):
            log.warning("Kafka would not change the settings of %s: %s", spec.name, refusal)
            return dict(wanted)
        if changes:
            log.info("changed the topic %s: %s", spec.name, _listed(changes))
        return {name: value for name, value in wanted.items() if name not in changes}

    async def _partition_counts(self, admin: Admin) -> dict[str, int]:
        """Wait for all topics to be listed. A new one takes a moment, and a forbidden one never is."""
        deadline = time.monotonic() + _APPEAR_SECONDS
        while True:
            counts = await admin.partition_counts()
            missing = [spec.name for spec in self.specs if spec.name not in counts]
            if not missing:
                return counts
            if time.monotonic() > deadline:
                raise MissingTopicsError(missing)
            await asyncio.sleep(0.1)


def _listed(settings: Mapping[str, str]) -> str:
    return " and ".join(f"{name} to {value}" for name, value in settings.items())


def _kept_for(duration: int, size: int | None = None) -> dict[str, str]:
    return {
        "cleanup.policy": "delete",
        "retention.ms": str(duration),
        "retention.bytes": str(size or -1),
        # Kafka removes only whole segments, so a topic passes its limits by one.
        "segment.ms": str(max(10 * SECOND, min(duration // 4, DAY))),
        "segment.bytes": str(max(16 * MIB, min((size or 4096 * MIB) // 4, 1024 * MIB))),
    }
