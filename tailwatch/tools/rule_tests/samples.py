"""Turn a test's sample events into records of Kessel or of a declared source."""

from collections.abc import Iterator, Sequence

import msgspec

from tailwatch.config.sources import SourcesFile
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.basics.times import format_time
from tailwatch.pipeline.decoding.kessel import TYPE_PREFIX
from tailwatch.pipeline.decoding.records import PlainRecord
from tailwatch.pipeline.output.templates import split_template
from tailwatch.tools.rule_tests.file import SampleEvent

_ON_THE_WIRE = {key: f"reporter_{key}" for key in ("type", "instance_id", "version")}


def sample_records(
    events: Sequence[SampleEvent], start: int, wall: int, declared: SourcesFile
) -> Iterator[PlainRecord]:
    arrived: int | None = None
    types: dict[str, str] = {}
    workspaces: dict[str, str] = {}
    live: set[str] = set()
    for number, event in enumerate(events):
        place = f"events[{number}]"
        at = event.at.since(start) if event.at else start if arrived is None else arrived
        if arrived is not None and at < arrived:
            raise TailwatchError(
                "invalid_parameter",
                f"{place} arrives before the one above it; a late event has an earlier `time`",
            )
        if not 0 <= at <= wall:
            raise TailwatchError(
                "invalid_parameter",
                f"{place} must arrive between 1970 and now, since no other time moves the clock",
            )
        arrived = at
        if event.source is not None:
            yield _declared_record(event, event.source, declared, start, at, place)
            continue
        kind = event.type or types.get(event.id)
        workspace = workspaces.get(event.id) if event.workspace is None else event.workspace
        if kind is None or workspace is None:
            # Without them the event could be invisible, and a test that expects nothing would pass.
            raise TailwatchError(
                "invalid_parameter",
                f'{place} is the first of {event.id!r}, so it needs a type and a workspace (or "")',
            )
        types[event.id], workspaces[event.id] = kind, workspace
        operation = event.operation or ("updated" if event.id in live else "created")
        (live.discard if operation == "deleted" else live.add)(event.id)
        reporter = event.reporter and {_ON_THE_WIRE.get(key, key): value for key, value in event.reporter}
        envelope = {
            "id": event.event_id or f"event-{number + 1}",
            "type": f"{TYPE_PREFIX}{kind}.{operation}",
            "time": format_time(event.time.since(start) if event.time else at),
            "data": {
                "metadata": {
                    "id": event.id,
                    "workspace_id": workspace,
                    "org_id": event.org,
                    "labels": event.labels,
                },
                "reporter_data": reporter,
                "resource_data": event.data,
            },
        }
        yield PlainRecord(msgspec.json.encode(envelope), timestamp=at, place=place)


def _declared_record(
    event: SampleEvent, source: str, declared: SourcesFile, start: int, at: int, place: str
) -> PlainRecord:
    route, is_delete = declared.route_of(source), event.operation == "deleted"
    is_row = declared.sources[source].format == "debezium"
    allowed = {"at", "id", "source", "operation", "data", *(["time"] if is_row else [])}
    if others := event.model_fields_set - allowed:
        message = f"{place} has a source, which finds its {min(others)} in `data`"
        raise TailwatchError("invalid_parameter", message)
    value: object = None if is_delete else event.data or {}
    if is_row and not (is_delete and event.data is None):
        time = event.time.since(start) if event.time else at
        value = {
            "op": "d" if is_delete else "u",
            "before" if is_delete else "after": event.data,
            "ts_ms": time,
        }
    key = event.id
    if template := declared.topic_sources[source].id:
        paths = split_template(template)[1]
        if is_row and len(paths) == 1:  # so that a delete needs no row
            return PlainRecord(
                msgspec.json.encode(value), msgspec.json.encode({paths[0]: key}), (), at, route, place=place
            )
    return PlainRecord(msgspec.json.encode(value), msgspec.json.encode(key), (), at, route, place=place)
