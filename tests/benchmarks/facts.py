"""What the records say, read without any of Tailwatch's code."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from msgspec.json import decode

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class State(NamedTuple):
    type: str | None = None
    workspace: str | None = None
    pending_updates: int | None = None


class Fact(NamedTuple):
    position: int
    event_id: str
    resource_id: str
    time: datetime
    state: State | None
    """None for a delete."""


class Change(NamedTuple):
    fact: Fact
    before: State
    after: State
    """For a delete, the last known state."""


def read_fact(record, position):
    event_id, resource_id = dict(record.headers)["id"].decode(), decode(record.key)["payload"]
    envelope = decode(record.value)["payload"]
    if not envelope:
        return Fact(position, event_id, resource_id, EPOCH + timedelta(milliseconds=record.timestamp), None)
    metadata, data = envelope["data"]["metadata"], envelope["data"]["resource_data"]
    state = State(metadata["resource_type"], metadata.get("workspace_id"), data.get("pending_updates"))
    return Fact(position, event_id, resource_id, datetime.fromisoformat(envelope["time"]), state)


def changes(facts, drop_redeliveries):
    seen, states = set(), {}
    for fact in facts:
        if drop_redeliveries and fact.event_id in seen:
            continue
        seen.add(fact.event_id)
        before = states.get(fact.resource_id, State())
        states[fact.resource_id] = fact.state or State()
        yield Change(fact, before, fact.state or before)
