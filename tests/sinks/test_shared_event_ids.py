"""Agent sessions may share an event id. A sink still names the very event that caused a delivery."""

import pytest
from msgspec.structs import replace

from tailwatch.pipeline.basics.times import format_time
from tailwatch.runtime.clock import wall_clock
from tests.resume.layouts import session_event
from tests.sinks.test_insight_sink import SETTINGS
from tests.support.records import change

OF_T = 'sessionId = "t"'
QUERIES = {
    "filter": f"from events | where {OF_T}",
    "view": 'from resources | where resource.id = "session:t"',
    "pattern": f'from events | match {OF_T} then not eventId = "" within 1s grace 0s',
    "window": f"from events | where {OF_T} | window 1s grace 0s | summarize count() as n",
}


@pytest.mark.parametrize("shape", QUERIES)
def test_the_evidence_is_the_cause_and_not_its_twin(serve, receiver, shape):
    site = serve(more=SETTINGS + receiver.webhook("hook")).start()
    alice, ops = site.api("alice"), site.api("ops")
    assert alice.put(shape, QUERIES[shape], sinks=["findings", "hook"], start="earliest").status == 201

    site.send(change("h", id="e1"), *(_now(session_event(name, "e1")) for name in "stu"))

    [insight] = site.until(lambda: ops.ok("GET", "/v1/context?status=all")["insights"])
    [exhibit] = ops.ok("GET", f"/v1/insights/{insight['insightId']}/evidence")["evidence"]
    assert (exhibit["eventId"], exhibit["event"]["sessionId"]) == ("e1", "t")
    assert site.until(receiver.taken)[0]["alert"]["eventIds"] == ["e1"]


def _now(record):
    soon = format_time(wall_clock() + 1000).encode()
    return replace(record, value=record.value.replace(b"2026-05-14T15:30:00Z", soon))
