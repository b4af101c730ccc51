"""Every metric. No label names a subscription, a principal or a resource, so the series stay few.

`python -m tailwatch.monitoring.catalogue` prints the table for docs/operations/monitoring.md.
"""

import platform
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from tailwatch.monitoring.kessel import kessel_problems
from tailwatch.monitoring.report import WorkerReport

Reading = float | Mapping[Any, float] | None
"""A value, or values by their label or tuple of labels. None where this process cannot know."""
Read = Callable[[WorkerReport], Reading]


class Metric(NamedTuple):
    """A metric, and how to read it from a worker's report."""

    short_name: str
    help: str
    read: Read
    labels: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return f"tailwatch_{self.short_name}"

    @property
    def is_counter(self) -> bool:
        return self.name.endswith("_total")


def _of_kafka(name: str, help: str, field: str, labels: tuple[str, ...] = ()) -> Metric:
    return Metric(name, help, lambda worker: getattr(worker.kafka, field, None), labels)


def _by_shard(name: str, help: str, field: str) -> Metric:
    return Metric(
        name, help, lambda worker: {each.number: getattr(each, field) for each in worker.shards}, ("shard",)
    )


def _by_sink(name: str, help: str, field: str, among: str = "sinks") -> Metric:
    def read(worker: WorkerReport) -> Reading:
        return {each.name: getattr(each, field) for each in getattr(worker, among)}

    return Metric(name, help, read, ("sink",))


CATALOGUE = (
    Metric(
        "build_info",
        "Always 1.",
        lambda worker: {(worker.version, platform.python_version(), worker.host): 1},
        ("version", "python", "command"),
    ),
    Metric("ready", "1 while /readyz answers 200.", lambda worker: not worker.unready),
    Metric("alive", "1 while /healthz answers 200.", lambda worker: not worker.wedged),
    Metric(
        "clock_delay_seconds",
        "How far the clock of this replica is behind the wall clock.",
        lambda worker: worker.clock_delay_seconds,
    ),
    Metric(
        "clock_skew_seconds",
        "How far the machine's clock is ahead, while it has jumped and is not followed. Else 0.",
        lambda worker: worker.clock_skew_seconds,
    ),
    Metric(
        "connector_delay_seconds",
        "How long the connector's heartbeats have been missing, or how old its backlog is. "
        "With a heartbeat topic, the sequencer only. Without one, only while the clock waits for a source.",
        lambda worker: worker.connector.delay_seconds if worker.connector else None,
    ),
    Metric("log_position", "The seq of the last entry in this replica.", lambda worker: worker.log_seq),
    _of_kafka("kafka_silence_seconds", "Time since Kafka last answered. Workers only.", "silence_seconds"),
    _of_kafka(
        "source_lag_records", "Source offsets yet to be read. The sequencer only.", "source_lag", ("topic",)
    ),
    Metric(
        "source_partitions",
        "Source partitions that this worker fetches and decodes. Workers only.",
        lambda worker: (
            {topic: len(each) for topic, each in worker.kafka.reading.items()} if worker.kafka else None
        ),
        ("topic",),
    ),
    _of_kafka(
        "source_records_read_total", "Source records fetched and decoded. Workers only.", "records_read"
    ),
    Metric(
        "readers_unusable",
        "Workers whose source partitions the sequencer has to read itself. Workers only.",
        lambda worker: len(worker.kafka.reader_faults) if worker.kafka else None,
    ),
    _of_kafka("replica_lag_records", "Offsets of the log topic yet to be read. Workers only.", "replica_lag"),
    _of_kafka(
        "replica_delay_seconds", "How long the first of those has been known of.", "replica_delay_seconds"
    ),
    _by_shard("shard_lag_entries", "Entries of the replica that the shard has yet to read.", "lag"),
    _by_shard("shard_delay_seconds", "How far the shard is behind the replica's clock.", "delay_seconds"),
    Metric(
        "duty_owned",
        "1 if this process runs the duty: sequencer, or shard-N.",
        lambda worker: {duty.name: duty.stage == "running" for duty in worker.duties},
        ("duty",),
    ),
    Metric(
        "duty_restarts_total",
        "Times that the duty failed or was fenced here.",
        lambda worker: {duty.name: duty.restarts for duty in worker.duties},
        ("duty",),
    ),
    Metric(
        "records_total",
        "Records sequenced, by outcome: event, duplicate, skipped or rejected.",
        lambda worker: worker.records,
        ("outcome",),
    ),
    Metric(
        "source_gaps_total",
        "Stretches of source records that were gone before they were read.",
        lambda worker: worker.source_gaps,
    ),
    Metric(
        "deliveries_total",
        "Deliveries of durable subscriptions that were stored.",
        lambda worker: worker.deliveries,
        ("kind",),
    ),
    Metric(
        "late_events_total",
        "Events that came too late for a durable subscription, once for each such subscription.",
        lambda worker: worker.deliveries["late"],
    ),
    Metric(
        "subscriptions",
        "Durable subscriptions, by stage: compiling, waiting, loading, behind, front or stopped.",
        lambda worker: {
            (shard.number, stage): count
            for shard in worker.shards
            for stage, count in shard.subscriptions.items()
        },
        ("shard", "stage"),
    ),
    _by_shard("state_entries", "State entries of all the shard's subscriptions.", "state_entries"),
    _by_shard("state_largest_entries", "State entries of its largest subscription.", "largest_state"),
    Metric(
        "state_limit_entries",
        "State entries past which a subscription stops.",
        lambda worker: worker.state_limit,
    ),
    _by_shard("delivery_bytes", "Stored deliveries, with those that are parked or queued.", "delivery_bytes"),
    _by_shard("delivery_largest_bytes", "Those of the principal that stores most.", "largest_delivery_bytes"),
    Metric(
        "deliveries_expired_early_bytes_total",
        "Deliveries that expired for want of room, by setting: principal_bytes or deliveries_bytes.",
        lambda worker: worker.expired_early_bytes,
        ("setting",),
    ),
    _by_sink("sink_backlog_deliveries", "Deliveries yet to be sent.", "backlog"),
    _by_sink("sink_delay_seconds", "The age of the oldest of those.", "delay_seconds"),
    _by_sink("sink_failing_seconds", "How long the sink has been failing, or 0.", "failing_seconds"),
    _by_sink("sink_paused", "1 while the sink is paused.", "paused"),
    _by_sink("sink_parked_deliveries", "Deliveries that are parked now.", "parked"),
    _by_sink("sink_firing_alerts", "Alerts that are not resolved, with those held back.", "firing"),
    _by_sink("sink_sent_total", "Deliveries sent.", "sent"),
    _by_sink("sink_failures_total", "Attempts that failed.", "failures"),
    _by_sink("sink_held_back_total", "Deliveries that were held back.", "held_back"),
    _by_sink("sink_parked_total", "Deliveries that were parked.", "ever_parked"),
    _by_sink("sink_lost_total", "Deliveries that retention removed before they were sent.", "lost"),
    _by_sink("heartbeats_total", "Heartbeats sent.", "sent", "heartbeats"),
    _by_sink("heartbeat_failures_total", "Heartbeats that could not be sent.", "failures", "heartbeats"),
    Metric("open_streams", "Event streams that are open.", lambda worker: worker.open_streams),
    Metric(
        "authorizer_lapsed_principals",
        "Principals whose deliveries wait because Kessel gives no grants.",
        lambda worker: worker.lapsed_principals,
    ),
    Metric(
        "authorizer_misconfigured",
        "1 while Kessel lacks a permission, is in allow-all mode, or cannot name a configured principal.",
        lambda worker: any(kessel_problems(worker.kessel)),
    ),
    Metric(
        "reload_failed",
        "1 while the last edit to the file is refused: configuration, or policy.",
        lambda worker: {file: file in worker.refused_files for file in ("configuration", "policy")},
        ("file",),
    ),
    Metric("disk_used_bytes", "What data_dir holds.", lambda worker: worker.disk_used_bytes),
    Metric("disk_free_bytes", "What is left on its file system.", lambda worker: worker.disk_free_bytes),
    Metric("disk_size_bytes", "The size of its file system.", lambda worker: worker.disk_size_bytes),
    Metric("memory_used_bytes", "The resident memory of the process.", lambda worker: worker.memory_bytes),
    Metric("memory_budget_bytes", "The memory setting.", lambda worker: worker.memory_budget_bytes),
)


def as_markdown() -> str:
    rows = (f"| `{each.name}` | {', '.join(each.labels)} | {each.help} |" for each in CATALOGUE)
    return "\n".join(["| metric | labels | meaning |", "|---|---|---|", *rows])


if __name__ == "__main__":
    print(as_markdown())
