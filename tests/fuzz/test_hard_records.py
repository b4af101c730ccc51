"""Malformed and extreme records."""

import json

import pytest

from tailwatch.pipeline.decoding.records import MAX_NESTING, MAX_RECORD_BYTES, PlainRecord
from tests.fuzz import records
from tests.fuzz.records import outcome

LEVELS_AROUND_X = 3


def kessel(x="1", time="2026-05-14T15:00:00Z", resource_id='"h1"'):
    data = f'{{"metadata": {{"id": {resource_id}}}, "resource_data": {{"x": {x}}}}}'
    text = (
        f'{{"type": "redhat.inventory.resources.host.updated", "id": "e1", "time": "{time}", "data": {data}}}'
    )
    return text.encode(errors="surrogatepass")


def session(payload):
    head = '"schemaVersion": "1.0", "eventId": "e1", "type": "t", "sessionId": "s"'
    return f'{{{head}, "timestamp": "2026-05-14T15:00:00Z", "payload": {payload}}}'.encode()


def lists(levels):
    return "[" * levels + "]" * levels


def encoded(value, times):
    for _ in range(times):
        value = json.dumps(value.decode()).encode()
    return value


VALUES = {
    "lists at the limit": (kessel(lists(MAX_NESTING - LEVELS_AROUND_X)), "event"),
    "lists past the limit": (kessel(lists(MAX_NESTING - LEVELS_AROUND_X + 1)), "reject"),
    "a payload at the limit": (session(lists(MAX_NESTING - 1)), "event"),
    "a payload past the limit": (session(lists(MAX_NESTING)), "reject"),
    "a million lists": (kessel(lists(1_000_000)), "reject"),
    "a million wrappers": (b'{"payload":' * 500_000 + b"1" + b"}" * 500_000, "reject"),
    "brackets in a string": (kessel(json.dumps('\\"' + "[" * 1000)), "event"),
    "encoded twice": (encoded(kessel(), 2), "event"),
    "encoded ten times": (encoded(kessel(), 10), "reject"),
    "too large": (kessel().ljust(MAX_RECORD_BYTES + 1), "reject"),
    "an integer past 64 bits": (kessel(str(2**64)), "event"),
    "an integer past any float": (kessel("9" * 4000), "event"),
    "a million digits": (kessel("9" * 1_000_000), "reject"),
    "a million digits as an id": (kessel(resource_id="9" * 1_000_000), "reject"),
    "a float that overflows": (kessel("1e999"), "reject"),
    "a float that underflows": (kessel("1e-999"), "event"),
    "NaN": (kessel("NaN"), "reject"),
    "an escaped lone surrogate": (kessel(r'"\ud800"'), "reject"),
    "an escaped second half": (kessel(resource_id=r'"\udc00"'), "reject"),
    "a raw lone surrogate": (kessel('"\ud800"'), "reject"),
    "a null in an id": (kessel(resource_id=r'"a\u0000"'), "event"),
    "the last time": (kessel(time="9999-12-31T23:59:60.999999999Z"), "event"),
    "past the last time": (kessel(time="9999-12-31T23:59:59-23:59"), "reject"),
    "the first time": (kessel(time="0001-01-01T00:00:00.001Z"), "event"),
    "nothing": (b"", "reject"),
    "null": (b"null", "skip"),
}
KEYS = {
    "not UTF-8": (b"\xff", "reject"),
    "deep": (b'{"a":' * 100_000, "reject"),
    "a lone surrogate": (rb'"\ud800"', "event"),
    "a million digits": (b'{"payload": ' + b"9" * 1_000_000 + b"}", "event"),
}


@pytest.mark.parametrize("name", VALUES)
def test_values(name):
    value, expected = VALUES[name]
    assert outcome(PlainRecord(value)) == expected


@pytest.mark.parametrize("name", KEYS)
def test_keys(name):
    """A key that only looks like JSON is taken as bare text."""
    key, expected = KEYS[name]
    assert outcome(PlainRecord(b"{}", key, [("id", b"e1"), ("operation", b"deleted")], 1)) == expected


def test_the_fuzzer_runs_its_seeds():
    for seed in records.seeds():
        records.check(seed)
