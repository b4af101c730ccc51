"""Turn a test's sample events into Kessel records."""

from collections.abc import Iterator, Sequence

import msgspec

from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.basics.times import format_time
from tailwatch.pipeline.decoding.kessel import TYPE_PREFIX
from tailwatch.pipeline.decoding.records import PlainRecord
from tailwatch.tools.rule_tests.file import SampleEvent

_ON_THE_WIRE = {key: f"reporter_{key}" for key in ("type", "instance_id", "version")}


def sample_records(events: Sequence[SampleEvent], start: int, wall: int) -> Iterator[PlainRecord]:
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
