"""The time from which `age(resource)` counts, for resources that were seeded or stored in format 1."""

import msgspec
import pytest

from tailwatch.pipeline.basics.times import HOUR
from tailwatch.pipeline.log.entries import Resource
from tailwatch.pipeline.sequencing.sequencer import Draft, SequencerSettings
from tailwatch.tables.log.batches import Append
from tailwatch.tables.log.inventory import decode_resource
from tests.properties.in_memory import add_to, define
from tests.properties.naive.log import Change
from tests.properties.naive.values import Time
from tests.properties.on_disk import DiskHost
from tests.properties.queries import Query
from tests.properties.streams import START

TIMES = {
    "updated": {"updated_at": START - 2, "created_at": START - 9},
    "created": {"created_at": START - 1},
    "bare": {},
}


def seed(draft):
    draft.tick(START)
    for name, times in TIMES.items():
        draft.seed(Resource(name, "host", **times))
    return Append.drafted(draft)


def report_in_format_1(draft):
    for name, times in TIMES.items():
        reported = {"id": name, "type": "host"} | {field: Time(time) for field, time in times.items()}
        add_to(draft, [Change(name, "updated", START - 500, START, reported)])
    for accepted in draft.accepted:
        without_time = msgspec.json.encode(msgspec.json.decode(accepted.resource)[:-1])
        accepted.event.resource = decode_resource(without_time)
    return Append.of(draft.batch())


@pytest.mark.parametrize("start", ["earliest", "now"])
@pytest.mark.parametrize("store", [seed, report_in_format_1])
def test_it_is_updated_at_or_else_created_at_or_else_when_it_entered_the_log(tmp_path, store, start):
    host = DiskHost(tmp_path)
    host.begin()
    host.replica.append(store(Draft(host.replica, SequencerSettings(), START + 5000)))
    host.append([START + 9000])
    host.configure([define(Query("from resources | where age(resource) >= 1h"), start=start)])
    stale = []
    for early in (3, 2, 1, 0):
        host.append([START + HOUR - early])
        host.catch_up()
        stale.append(len(host.deliveries["s"]))
    host.close()
    assert (stale, [each["key"] for each in host.deliveries["s"]]) == ([0, 1, 2, 3], list(TIMES))
