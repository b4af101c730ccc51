"""Small Kessel records in the real wire form."""

import json
from uuid import uuid4

from tailwatch.pipeline.basics.times import format_time
from tailwatch.pipeline.decoding.records import PlainRecord
from tailwatch.runtime.clock import wall_clock


def wrap(payload):
    return json.dumps({"schema": {"type": "struct", "optional": True}, "payload": payload}).encode()


def change(resource, data=None, *, workspace="prod", operation="updated", kind="host", time=None, id=None):
    time = wall_clock() if time is None else time
    envelope = {
        "specversion": "1.0",
        "type": f"redhat.inventory.resources.{kind}.{operation}",
        "id": str(uuid4()),
        "time": format_time(time),
        "subject": f"/resources/{kind}/{resource}",
        "data": {
            "metadata": {"id": resource, "resource_type": kind, "org_id": "", "workspace_id": workspace},
            "resource_data": data,
        },
    }
    headers = [("id", (id or str(uuid4())).encode()), ("operation", operation.encode())]
    return PlainRecord(wrap({} if operation == "deleted" else envelope), wrap(resource), headers, time)


def event_id(record):
    return dict(record.headers)["id"].decode()


def delete(resource, **options):
    return change(resource, operation="deleted", **options)


def padded(resource, size, filler="x"):
    """A record whose value has exactly `size` bytes."""
    time = wall_clock()
    room = size - len(change(resource, {"blob": ""}, time=time).value)
    return change(resource, {"blob": (filler * (room // len(filler) + 1))[:room]}, time=time)
