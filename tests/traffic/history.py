"""Replay traffic through the decoder, keeping each resource's state as a subscriber would see it."""

from itertools import islice
from typing import NamedTuple

from tailwatch.pipeline.decoding.decoder import decode
from tailwatch.pipeline.log.entries import Resource

START = 1_780_000_000_000


class Step(NamedTuple):
    time: int
    operation: str
    before: Resource | None
    resource: Resource
    """For a delete, the last known state."""
    population: int


def replay(traffic, records):
    seen, live = set(), {}
    for record in islice(traffic, records):
        report = decode(record, "kessel")
        if report.event_id in seen:
            continue
        seen.add(report.event_id)
        before = live.pop(report.resource.id, None)
        if report.operation == "deleted":
            assert before is not None
            yield Step(report.time, "deleted", before, before, len(live))
        else:
            assert before is None or report.operation == "updated"
            live[report.resource.id] = report.resource
            yield Step(report.time, report.operation, before, report.resource, len(live))


def changed(step, field):
    """(old, new) if the step changed this field of the data, else None."""
    if step.before is None:
        return None
    old, new = step.before.data.get(field), step.resource.data.get(field)
    return (old, new) if old != new else None
