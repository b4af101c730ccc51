"""Any record is an event that can be stored and queried, or is skipped or rejected."""

import json
from random import Random

from tailwatch.pipeline.basics.times import LATEST
from tailwatch.pipeline.decoding.decoder import record_time
from tailwatch.pipeline.decoding.records import PlainRecord
from tailwatch.pipeline.language.programs.compiler import compile_query
from tailwatch.pipeline.sequencing.sequencer import Draft, SequencerSettings
from tailwatch.tables.log.batches import Append, decode_batch
from tailwatch.tables.log.inventory import RESOURCES, decode_resource
from tailwatch.tables.state.state_codec import decode_state, encode_state
from tests.properties.in_memory import EmptyInventory, MemoryHost, define
from tests.properties.queries import Query
from tests.properties.streams import START, random_stream, record_of

# An input is a value, a key, an id header and an operation header, with this between them.
SEPARATOR = b"\x1e"
WORDS = [
    *(
        f'"{name}":'
        for name in "payload schema type id time subject data ts_ms labels schemaVersion x".split()
    ),
    *r"null true {} [] 1e308 1e999 -0.0 18446744073709551616 \ud800 \udc00 \u0000 \" Struct{".split(),
    *"created updated deleted 0001-01-01T00:00:00Z 9999-12-31T23:59:60.999999999-23:59".split(),
    SEPARATOR.decode(),
]

_X = "resource.data.x"
_TOTALS = f"sum({_X}) as a, avg({_X}) as b, max({_X}) as c, p50({_X}) as d, min(resource.updated_at) as e"
_QUERIES = [
    "from events",
    f"""from events | project version({_X}) as a, timestamp({_X}) + 1d as b, number({_X}) * 1.5 / 3 as c,
        lower({_X}) as d, payload matches "a" as e, changed(resource) as f, event.time - 1s as g""",
    f"from events | window 1m every 25s | group by {_X} as k, payload | summarize {_TOTALS}",
    "from events | match a: true then not false within 1s",
    f"from resources | summarize {_TOTALS}",
    f"from resources | sort by {_X} desc, version({_X}) | limit 1",
]
_DEFINITIONS = [define(Query(text), name=f"q{at}") for at, text in enumerate(_QUERIES)]
_PROGRAMS = {definition.name: compile_query(definition.query) for definition in _DEFINITIONS}


def seeds():
    changes = [item for item in random_stream(Random(0), 40) if not isinstance(item, int)]
    values = [record_of(change).value.decode() for change in changes]
    metadata = {
        "id": 7,
        "labels": [{"key": "a", "value": "b"}],
        "created_at": "2026-05-14T15:00:00.123456789Z",
    }
    reporter = {"reporter_type": "acs", "reporter_version": 4.2, "api_href": ""}
    values.append(json.dumps({"subject": "/a/b", "data": {"metadata": metadata, "reporter_data": reporter}}))
    values += [json.dumps({"schema": {}, "payload": json.loads(value)}) for value in values[-4:]]
    values += [json.dumps({"payload": value}) for value in values[:4]] + ['{"ts_ms": 1}', "{}"]
    around = [[], [b'{"payload": "h1"}', b'"e1"', b"updated"], [b"h1", b"e1", b"deleted"]]
    return [SEPARATOR.join([value.encode(), *rest]) for value in values for rest in around]


def check(data):
    value, key, event_id, operation, *_ = [*data.split(SEPARATOR), None, None, None]
    headers = [("id", event_id), ("operation", operation)]
    outcome(PlainRecord(value, key, headers, timestamp=START if key else None))


def outcome(record):
    """One of event, skip and reject."""
    record_time(record)
    draft = Draft(EmptyInventory(), SequencerSettings(), LATEST)
    draft.add([record])
    if draft.rejects:
        draft.rejects[0].cause.encode()
        return "reject"
    if draft.counts.skipped:
        return "skip"
    batch = draft.batch()
    append = Append.of(batch, draft.accepted)
    assert decode_batch(append.packed) == batch
    stored = dict(append.state)[RESOURCES + draft.accepted[0].key]
    assert (stored and decode_resource(stored)) == batch.entries[0].after()
    _query(batch.entries)
    return "event"


def _query(entries):
    host = MemoryHost(_DEFINITIONS, programs=_PROGRAMS)
    host.apply(entries)
    for key, value in list(host.state.items.items()):
        host.state.put(key, decode_state(encode_state(value)))
    host.end()
