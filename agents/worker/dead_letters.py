"""A rejected record as a dead letter: its own bytes, with its cause and place in headers."""

from agents.kafka.clients import Message
from pipeline.sequencer import Reject

MAX_VALUE_BYTES = 768 * 1024
_MAX_FIELD_BYTES = 2048
_MAX_HEADERS = 32


def dead_letter(reject: Reject) -> Message:
    record, cause = reject
    size = len(record.value or b"")
    facts = {
        "cause": cause,
        "topic": record.topic,
        "partition": record.partition,
        "offset": record.offset,
        "timestamp": record.timestamp,
        "size": size,
        "truncated": "true" if size > MAX_VALUE_BYTES else "false",
    }
    headers = [
        (name[:256], value and value[:_MAX_FIELD_BYTES]) for name, value in record.headers[:_MAX_HEADERS]
    ]
    headers += [(f"tailwatch.{name}", str(fact).encode()) for name, fact in facts.items() if fact is not None]
    return (
        record.key and record.key[:_MAX_FIELD_BYTES],
        record.value and record.value[:MAX_VALUE_BYTES],
        headers,
    )
