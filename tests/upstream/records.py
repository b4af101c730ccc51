"""What a connector, and a producer of agent sessions, write at given times."""

import json

from msgspec.structs import replace

from tailwatch.pipeline.basics.times import SECOND, format_time
from tailwatch.pipeline.decoding.records import PlainRecord
from tests.support.records import wrap


def heartbeats(start, end):
    return [PlainRecord(wrap({"ts_ms": at}), timestamp=at) for at in range(start, end + 1, SECOND)]


def sent(record, at, partition=0):
    return replace(record, timestamp=at, partition=partition)


def session_event(name, at):
    body = {"schemaVersion": "1.0", "eventId": name, "type": "tool.started", "sessionId": "s"}
    body |= {"timestamp": format_time(at), "workspaceId": "prod"}
    return PlainRecord(json.dumps(body).encode(), timestamp=at)
