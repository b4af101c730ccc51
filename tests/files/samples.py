"""Records to save in files, and short ways to read them back."""

import io
import json

from tailwatch.files.stream import read_stream


def event(name, second=0, **data):
    return {
        "specversion": "1.0",
        "type": "redhat.inventory.resources.host.updated",
        "id": name,
        "time": f"2026-05-14T15:00:{second:02}Z",
        "data": {"metadata": {"id": "h1", "labels": [{"key": "a"}, {"key": "b"}]}, "resource_data": data},
    }


def dumped(name, ts, partition=0, topic="resources"):
    return {"topic": topic, "partition": partition, "offset": 1, "ts": ts, "payload": json.dumps(event(name))}


def lines(*values):
    return b"".join(json.dumps(value, ensure_ascii=False).encode() + b"\n" for value in values)


class Trickle(io.BytesIO):
    def __init__(self, data, size):
        super().__init__(data)
        self.size = size

    def read1(self, size=-1):
        return super().read1(min(size, self.size))


def read(data, chunk=1 << 30):
    return list(read_stream(Trickle(data, chunk), "f"))


def names(records):
    """Each record's event id, or `!` for a fault."""
    return ["!" if record.fault else json.loads(record.value)["id"] for record in records]
