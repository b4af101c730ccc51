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


class Arriving(io.RawIOBase):
    """A pipe that gives at most one of these chunks for each read."""

    def __init__(self, chunks):
        self.chunks, self.rest = iter(chunks), b""

    def readable(self):
        return True

    def readinto(self, buffer):
        rest = self.rest or memoryview(next(self.chunks, b""))
        size = min(len(buffer), len(rest))
        buffer[:size], self.rest = rest[:size], rest[size:]
        return size


def read(data, chunk=1 << 30):
    return list(read_stream(Arriving(data[at : at + chunk] for at in range(0, len(data), chunk)), "f"))


def names(records):
    """Each record's event id, or `!` for a fault."""
    return ["!" if record.fault else json.loads(record.value)["id"] for record in records]
