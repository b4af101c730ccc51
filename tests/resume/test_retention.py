"""A session whose events are past retention."""

from contextlib import closing

import pytest

from tailwatch.pipeline.access.grants import EVERYTHING, NOTHING
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.sequencing.sequencer import Draft, SequencerSettings
from tailwatch.resume.trace import Trace, session_key
from tailwatch.tables.log.batches import Append
from tailwatch.tables.log.replica import Replica
from tests.resume.layouts import session_event


def test_only_retained_events_are_listed_and_the_resource_outlives_them(tmp_path):
    key = session_key("s")
    with closing(Replica(tmp_path, "scratch")) as replica:
        for wall in (1, 2, 3):
            draft = Draft(replica, SequencerSettings(), wall)
            draft.add([session_event("s", f"e{wall}"), session_event("s1", f"other{wall}")])
            replica.append(Append.of(draft.batch(), draft.accepted))

        def listed(position=replica.head.global_seq, count=9):
            return [event.id for event in replica.events_of(key, position, count)]

        assert (listed(), listed(3), listed(count=1)) == (["e3", "e2", "e1"], ["e2", "e1"], ["e3"])
        replica.expire(written_before=2)
        assert (listed(), listed(1)) == (["e3", "e2"], [])
        replica.expire(written_before=9)
        assert listed() == []
        resource, _ = replica.resource(key)
    descriptor = Trace("s", None, EVERYTHING).descriptor(resource)
    assert (descriptor.capabilities, descriptor.unavailable[0].capability) == ([], "open")
    with pytest.raises(TailwatchError, match="no such session"):
        Trace("s", None, NOTHING).descriptor(resource)
