"""What the records say, read without any of Tailwatch's code."""

from datetime import UTC, datetime, timedelta

from msgspec import Struct
from msgspec.json import decode

_EPOCH, _MILLISECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(milliseconds=1)


class State(Struct, array_like=True, gc=False):
    """The fields of a resource that some workload reads."""

    type: str | None = None
    workspace: str | None = None
    name: str | None = None
    pending: int | None = None
    status: str | None = None
    reason: str | None = None
    platform: str | None = None
    version: str | None = None
    nodes: int | None = None
    severity: str | None = None
    disabled: bool | None = None


UNKNOWN = State()


class Fact(Struct, array_like=True, gc=False):
    event: str
    id: str
    operation: str
    stamp: int
    """The record's timestamp."""
    time: int
    state: State | None
    """None for a delete."""


def read_fact(record):
    headers, envelope = dict(record.headers), decode(record.value)["payload"]
    known = headers["id"].decode(), decode(record.key)["payload"], headers["operation"].decode()
    if not envelope:
        return Fact(*known, record.timestamp, record.timestamp, None)
    metadata, data = envelope["data"]["metadata"], envelope["data"]["resource_data"]
    state = State(
        type=metadata["resource_type"],
        workspace=metadata.get("workspace_id"),
        name=data.get("name"),
        pending=data.get("pending_updates"),
        status=data.get("cluster_status"),
        reason=data.get("cluster_reason"),
        platform=data.get("cloud_platform"),
        version=data.get("kube_version"),
        nodes=len(data["nodes"]) if "nodes" in data else None,
        severity=data.get("severity"),
        disabled=data.get("disabled"),
    )
    time = (datetime.fromisoformat(envelope["time"]) - _EPOCH) // _MILLISECOND
    return Fact(*known, record.timestamp, time, state)


def time_text(time):
    return (_EPOCH + time * _MILLISECOND).isoformat(timespec="milliseconds").replace("+00:00", "Z")
