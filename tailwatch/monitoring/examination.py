"""Make the report of this process."""

import asyncio
import os
import resource
import shutil
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import get_args

from tailwatch.agents.host.node import Node
from tailwatch.agents.host.shards.runner import ShardRunner
from tailwatch.agents.host.vitals import KafkaState
from tailwatch.agents.sinks.health import SinkCounts, SinkHealth
from tailwatch.monitoring.kessel import kessel_report
from tailwatch.monitoring.probes import Process, not_ready
from tailwatch.monitoring.report import (
    ConnectorReport,
    DutyReport,
    GapReport,
    HeartbeatReport,
    KafkaReport,
    ShardReport,
    SinkReport,
    StoppedSubscription,
    WorkerReport,
)
from tailwatch.pipeline.basics.times import DAY, format_time
from tailwatch.pipeline.clock.activity import LONGEST_GAP
from tailwatch.pipeline.log.entries import Head
from tailwatch.pipeline.output.deliveries import Kind
from tailwatch.pipeline.shards.member import Member, Stage
from tailwatch.runtime.clock import CLOCK, wall_clock
from tailwatch.tables.storage.formats import FORMAT

_VERSION = version("tailwatch")
_OUTCOMES = {"event": "events", "duplicate": "duplicates", "skipped": "skipped", "rejected": "rejected"}
_BUDGETS = "principal_bytes", "deliveries_bytes"
_STOPPED_LISTED = 20
_GAPS_SHOWN_FOR = 7 * DAY


async def examine(process: Process) -> WorkerReport:
    host, node, vitals = process.host, process.host.node, process.host.vitals
    used, free, size = await asyncio.to_thread(_disk, node.settings.data_dir)
    settings, head, kafka, now = node.settings, node.replica.head, host.kafka_state(), wall_clock()
    deliveries = sum((runner.delivery_counts for runner in host.shards.values()), vitals.past_deliveries)
    healths = [runner.sink_health() for runner in host.shards.values()]
    return WorkerReport(
        url=vitals.url,
        version=_VERSION,
        log_format=node.replica.head.format,
        reads_format=FORMAT,
        clock_skew_seconds=CLOCK.skew() / 1000,
        host=host.kind,
        unready=not_ready(process),
        wedged=vitals.wedged,
        log_seq=head.global_seq,
        log_floor=node.replica.floor,
        ids_floor=head.swept,
        clock_delay_seconds=_age(head.clock, now) if head.clock else None,
        max_delay_seconds=settings.metrics.max_delay / 1000,
        kafka=_kafka(kafka, vitals.records_read) if kafka else None,
        connector=ConnectorReport(**vitals.connector._asdict()) if vitals.connector else _awaited(head, now),
        duties=[DutyReport(**duty._asdict()) for duty in host.duty_states()],
        shards=[_shard(node, number, runner) for number, runner in sorted(host.shards.items())],
        sinks=[
            _sink(name, node.sink_counts[name], [each[name] for each in healths if name in each], now)
            for name in sorted(node.sinks)
        ],
        heartbeats=[
            HeartbeatReport(
                name=name,
                sent=vitals.heartbeats[name],
                failures=vitals.heartbeat_failures[name],
                cause=vitals.heartbeat_causes.get(name),
            )
            for name in settings.heartbeat_sinks
        ],
        records={outcome: vitals.records[field] for outcome, field in _OUTCOMES.items()},
        last_rejected_at=format_time(vitals.rejected_at) if vitals.rejected_at else None,
        source_gaps=vitals.source_gaps,
        recent_gaps=[
            GapReport(topic=topic, found_at=format_time(marks.gap_at), cause=marks.gap)
            for topic, marks in sorted(head.topics.items())
            if marks.gap and now - marks.gap_at < _GAPS_SHOWN_FOR
        ],
        deliveries={kind: deliveries[kind] for kind in get_args(Kind)},
        expired_early_bytes={name: vitals.expired_early_bytes[name] for name in _BUDGETS},
        over_budget=sorted(each for each, at in vitals.over_budget_at.items() if each and now - at < DAY)[
            :_STOPPED_LISTED
        ],
        state_limit=settings.limits.state_entries,
        open_streams=process.open_streams,
        lapsed_principals=node.access.lapsed,
        kessel=kessel_report(node.access.findings, {each.principal for each in node.configured}),
        refused_files=vitals.refused_files,
        source_faults=(*vitals.source_faults.values(), *host.node.registries.faults),
        disk_used_bytes=used,
        disk_free_bytes=free,
        disk_size_bytes=size,
        memory_bytes=_resident_bytes(),
        memory_budget_bytes=settings.memory,
    )


def _awaited(head: Head, now: int) -> ConnectorReport | None:
    """Reports the source that is furthest behind, among those that the clock waits for."""
    waiting = {source: activity for source, activity in head.activity.items() if now < activity.waits_until}
    if not waiting:
        return None
    source, activity = min(waiting.items(), key=lambda each: each[1].clock_limit)
    return ConnectorReport(
        source=source,
        waits_until=format_time(activity.waits_until),
        delay_seconds=_age(activity.clock_limit, now),
        silence_seconds=_age(activity.heard, now),
        is_silent=now - activity.heard > LONGEST_GAP,
    )


def _kafka(state: KafkaState, records_read: int) -> KafkaReport:
    return KafkaReport(
        silence_seconds=round(state.silence, 3),
        replica_lag=state.replica_lag,
        replica_delay_seconds=round(state.replica_delay, 3),
        source_lag=state.source_lag,
        topic_warnings=list(state.topic_warnings),
        reading=dict(state.reading),
        records_read=records_read,
        reader_faults=list(state.reader_faults),
    )


def _shard(node: Node, number: int, runner: ShardRunner) -> ShardReport:
    replica, members, unread = node.replica, runner.shard.members.values(), max(runner.shard.unread, 0)
    stages = Counter(member.stage for member in members)
    sizes = [(each.running.space.entries, each.definition.name) for each in members if each.running]
    largest, name = max(sizes, default=(0, None))
    stopped = [member for member in members if member.stage == "stopped"]
    stopped.sort(key=lambda member: (not member.definition.configured, member.definition.name))
    following = max(replica.head.global_seq - unread, replica.floor) + 1
    waiting_since = replica.entry(following).stamp if following <= replica.head.global_seq else None
    stored = runner.store.delivery_bytes().values()
    return ShardReport(
        number=number,
        lag=unread,
        delay_seconds=_age(waiting_since, replica.head.clock),
        subscriptions={stage: stages[stage] for stage in get_args(Stage)},
        stopped=[_stopped(node, each) for each in stopped[:_STOPPED_LISTED]],
        state_entries=sum(size for size, _ in sizes),
        largest_state=largest,
        largest_subscription=name if largest else None,
        delivery_bytes=sum(stored),
        largest_delivery_bytes=max(stored, default=0),
    )


def _stopped(node: Node, member: Member) -> StoppedSubscription:
    definition, stop = member.definition, node.replica.stop_of(member.definition)
    return StoppedSubscription(
        name=definition.name,
        principal=definition.principal,
        configured=definition.configured,
        reason=member.channel.stop_reason,
        by_operator=bool(stop and stop.cause == "operator"),
    )


def _sink(name: str, counts: SinkCounts, shards: Sequence[SinkHealth], now: int) -> SinkReport:
    return SinkReport(
        name=name,
        backlog=sum(each.backlog for each in shards),
        delay_seconds=max((_age(each.oldest, now) for each in shards), default=0),
        parked=sum(each.parked for each in shards),
        firing=sum(each.firing for each in shards),
        failing_seconds=max((_age(each.failing_since, now) for each in shards), default=0),
        cause=next((each.cause for each in shards if each.failing_since), None),
        paused=any(each.paused for each in shards),
        refusal=next((each.refusal for each in shards if each.refusal), None),
        sent=counts.sent,
        failures=counts.failures,
        held_back=counts.held_back,
        ever_parked=counts.parked,
        lost=counts.lost,
    )


def _age(time: int | None, now: int) -> float:
    return max(now - time, 0) / 1000 if time else 0


def _disk(data_dir: Path) -> tuple[int, int, int]:
    """The bytes that the directory holds, and the free and total bytes of its file system."""
    used = 0
    for folder, _, names in os.walk(data_dir):
        for name in names:
            with suppress(OSError):  # RocksDB removes files as it compacts
                used += Path(folder, name).lstat().st_blocks * 512
    try:
        usage = shutil.disk_usage(data_dir)
    except OSError:
        return used, 0, 0
    return used, usage.free, usage.total


def _resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
