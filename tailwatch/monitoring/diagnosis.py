"""Turn the workers' reports into sentences about what is wrong."""

from collections.abc import Iterator, Sequence

from tailwatch.agents.host.vitals import OUTBOX_ADVICE, SEQUENCER, shard_duty
from tailwatch.monitoring.kessel import kessel_problems, kessel_warnings
from tailwatch.monitoring.report import ConnectorReport, Installation, SinkReport, WorkerReport

_NEARLY_FULL = 0.8
_LITTLE_DISK = 0.1
_MIB = 1024 * 1024


def diagnose(workers: Sequence[WorkerReport], silent: Sequence[str] = ()) -> Installation:
    """The limits are those of the first worker, which is the one that was asked."""
    limit = workers[0].max_delay_seconds
    owners: dict[str, str | None] = {duty.name: None for duty in workers[0].duties}
    owners |= {duty.name: each.url for each in workers for duty in each.duties if duty.stage == "running"}
    sinks = _over_all_workers(workers)
    blockages = [*_unowned(owners, workers), *_delays(owners, workers, limit)]
    problems = [
        *blockages,
        *(f"The worker at {url} does not answer." for url in silent),
        *(problem for worker in workers for problem in _worker_problems(worker)),
        *dict.fromkeys(problem for worker in workers for problem in kessel_problems(worker.kessel)),
        *(problem for sink in sinks for problem in _sink_problems(sink, limit)),
    ]
    warnings = [
        *_short_stall(workers, limit),
        *dict.fromkeys(warning for worker in workers for warning in _kafka_warnings(worker)),
        *(warning for worker in workers for warning in _worker_warnings(worker)),
        *dict.fromkeys(warning for worker in workers for warning in kessel_warnings(worker.kessel)),
        *(warning for sink in sinks for warning in _sink_warnings(sink, limit)),
    ]
    return Installation(
        well=not problems,
        flowing=not blockages,
        problems=problems,
        warnings=warnings,
        owners=owners,
        sinks=sinks,
        workers=list(workers),
        silent_workers=list(silent),
    )


def _unowned(owners: dict[str, str | None], workers: Sequence[WorkerReport]) -> Iterator[str]:
    starting = {
        duty.name: f"{worker.url} is starting it" + (f": {duty.obstacle}" if duty.obstacle else "")
        for worker in workers
        for duty in worker.duties
        if duty.stage == "starting"
    }
    for name, owner in owners.items():
        if owner is None:
            title = "The sequencer" if name == SEQUENCER else name.replace("shard-", "Shard ")
            yield f"{title} is not running; {starting.get(name, 'no worker that answers has it')}."


def _delays(owners: dict[str, str | None], workers: Sequence[WorkerReport], limit: float) -> Iterator[str]:
    delays = [each.clock_delay_seconds for each in workers if each.clock_delay_seconds is not None]
    connector = next((each.connector for each in workers if each.connector), None)
    if connector and connector.delay_seconds > limit:
        yield _stall(connector)
    elif not delays:
        yield "The clock has not started."
    elif min(delays) > limit:
        unread = sum(sum(worker.kafka.source_lag.values()) for worker in workers if worker.kafka)
        backlog = f" Source records yet to be read: {unread:,}." if unread else ""
        yield f"The clock is {_span(min(delays))} behind, and alerts are as late.{backlog}"
    else:
        for worker in workers:
            for shard in worker.shards:
                # A shard that has read all of a stale replica is still behind.
                delay = shard.delay_seconds + (worker.clock_delay_seconds or 0)
                if delay > limit and owners.get(shard_duty(shard.number)) == worker.url:
                    yield f"Shard {shard.number}, on {worker.url}, is {_span(delay)} behind."


def _short_stall(workers: Sequence[WorkerReport], limit: float) -> Iterator[str]:
    connector = next((each.connector for each in workers if each.connector), None)
    if connector and connector.is_silent and connector.delay_seconds <= limit:
        yield _stall(connector)


def _stall(connector: ConnectorReport) -> str:
    if connector.source and connector.is_silent:
        return (
            f"The source {connector.source} was busy, and has sent nothing for "
            f"{_span(connector.silence_seconds)}. The clock waits for it, until {connector.waits_until} "
            "at the latest."
        )
    if connector.is_silent:
        return (
            f"The connector has sent no heartbeat to {connector.heartbeat_topic} for "
            f"{_span(connector.silence_seconds)}, or that topic is missing or not permitted. "
            "The clock waits for it."
        )
    who = f"The source {connector.source}" if connector.source else "The connector"
    return f"{who} is catching up, and is {_span(connector.delay_seconds)} behind. So is the clock."


def _worker_problems(worker: WorkerReport) -> Iterator[str]:
    who = f"The worker at {worker.url}"
    if worker.unready:
        yield f"{who} is not ready: {worker.unready}."
    if worker.wedged:
        yield f"{who} needs a restart: no progress in {', '.join(worker.wedged)}."
    for file, cause in worker.refused_files.items():
        yield f"{who} keeps its old {file}, since the edit was refused: {cause}"
    for fault in worker.source_faults:
        yield f"On the worker at {worker.url}, {fault}."
    if worker.lapsed_principals:
        yield (
            f"{who} gets no grants from Kessel for some principals ({worker.lapsed_principals:,}), "
            "whose deliveries wait."
        )
    for heartbeat in worker.heartbeats:
        if heartbeat.cause:
            yield f"The heartbeat {heartbeat.name!r} cannot be sent: {heartbeat.cause}."
    yield from _stopped(worker, are_problems=True)


def _kafka_warnings(worker: WorkerReport) -> Iterator[str]:
    """These concern the topics, so several workers may give the same warning."""
    for gap in worker.recent_gaps:
        yield f"A gap was found in {gap.topic} at {gap.found_at}: {gap.cause}. See `tailwatch dead-letters`."
    if worker.connector and worker.connector.lacks_events:
        yield f"The connector sends heartbeats, but no event has ever come. {OUTBOX_ADVICE}."
    for warning in worker.kafka.topic_warnings if worker.kafka else ():
        yield f"The topic {warning}."


def _worker_warnings(worker: WorkerReport) -> Iterator[str]:
    who = f"The worker at {worker.url}"
    if skew := worker.clock_skew_seconds:
        way = "ahead" if skew > 0 else "behind"
        yield f"The machine's clock at {worker.url} is {_span(abs(skew))} {way}, and is not followed."
    for fault in worker.kafka.reader_faults if worker.kafka else ():
        yield f"The sequencer does a reader's work itself, because {fault}."
    yield from _stopped(worker, are_problems=False)
    for shard in worker.shards:
        if (more := shard.subscriptions["stopped"] - len(shard.stopped)) > 0:
            yield f"More subscriptions of shard {shard.number} have stopped: {more:,}."
        if shard.largest_state > _NEARLY_FULL * worker.state_limit:
            yield (
                f"The subscription {shard.largest_subscription!r} has {shard.largest_state:,} state entries, "
                f"and stops past {worker.state_limit:,}."
            )
    for principal in worker.over_budget:
        yield (
            f"The principal {principal!r} has stored more than retention.principal_bytes on {worker.url}, "
            "so its oldest deliveries have expired early."
        )
    if rejected := worker.records["rejected"]:
        yield (
            f"{who} has rejected records ({rejected:,}), the last at {worker.last_rejected_at}. "
            "See `tailwatch dead-letters`."
        )
    if worker.disk_free_bytes < _LITTLE_DISK * worker.disk_size_bytes:
        yield f"{who} has only {worker.disk_free_bytes // _MIB:,} MiB of disk left."
    if worker.memory_bytes > worker.memory_budget_bytes:
        yield (
            f"{who} uses {worker.memory_bytes // _MIB:,} MiB of memory, "
            f"over its budget of {worker.memory_budget_bytes // _MIB:,} MiB."
        )


def _stopped(worker: WorkerReport, are_problems: bool) -> Iterator[str]:
    """A stop is a problem only for a subscription of the configuration that no operator stopped."""
    for shard in worker.shards:
        for each in shard.stopped:
            if (each.configured and not each.by_operator) == are_problems:
                whose = f" of {each.principal!r}" if each.principal else ""
                why = f"says: {each.reason.rstrip('.')}" if each.reason else "says why"
                yield f"The subscription {each.name!r}{whose} has stopped; its last notice {why}."


def _sink_problems(sink: SinkReport, limit: float) -> Iterator[str]:
    if sink.paused:
        return
    backlog = f"Deliveries waiting: {sink.backlog:,}."
    if sink.failing_seconds > limit:
        yield f"The sink {sink.name!r} has failed for {_span(sink.failing_seconds)}: {sink.cause}. {backlog}"
    elif sink.delay_seconds > limit:
        yield f"The sink {sink.name!r} is {_span(sink.delay_seconds)} behind. {backlog}"


def _sink_warnings(sink: SinkReport, limit: float) -> Iterator[str]:
    who = f"The sink {sink.name!r}"
    if sink.paused:
        yield f"{who} is paused."
    elif sink.cause and sink.failing_seconds <= limit:
        yield f"{who} has just failed, and is tried again: {sink.cause}."
    if sink.refusal:
        yield f"{who}: {sink.refusal}."
    if sink.parked:
        yield f"{who} has parked deliveries: {sink.parked:,}."
    if sink.lost:
        yield f"{who} never got some deliveries ({sink.lost:,}), which retention removed."


def _over_all_workers(workers: Sequence[WorkerReport]) -> list[SinkReport]:
    parts: dict[str, list[SinkReport]] = {}
    for worker in workers:
        for sink in worker.sinks:
            parts.setdefault(sink.name, []).append(sink)
    counts = [name for name, field in SinkReport.model_fields.items() if field.annotation is int]
    return [
        SinkReport(
            name=name,
            delay_seconds=max(sink.delay_seconds for sink in sinks),
            failing_seconds=max(sink.failing_seconds for sink in sinks),
            cause=next((sink.cause for sink in sinks if sink.cause), None),
            refusal=next((sink.refusal for sink in sinks if sink.refusal), None),
            paused=any(sink.paused for sink in sinks),
            **{count: sum(getattr(sink, count) for sink in sinks) for count in counts},
        )
        for name, sinks in parts.items()
    ]


def _span(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.0f} s"
