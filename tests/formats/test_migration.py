"""A replica of format 1 with agent sessions, which shared their event ids and could move."""

import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from tailwatch.pipeline.access.grants import Grants
from tailwatch.pipeline.log.entries import SESSIONS, Resource
from tailwatch.pipeline.sequencing.sequencer import Draft, SequencerSettings
from tailwatch.tables.log.replica import Replica
from tailwatch.tables.storage.database import Database
from tests.resume.layouts import session_event

SENT = [("s", "e1", "prod"), ("s", "e2", "dev"), ("t", "e3", "prod")]
"""What the release that wrote format 1 was sent, a batch each, to make the fixture."""


@pytest.mark.parametrize("writes_before_a_crash", [0, 1, 2, 3, 4])
def test_it_is_migrated_whole_wherever_a_crash_comes(tmp_path, monkeypatch, writes_before_a_crash):
    with tarfile.open(Path(__file__).with_name("fixtures") / "1" / "sessions.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.setattr("tailwatch.tables.log.replica._MIGRATE_EVENTS", 1)
    left = iter(range(writes_before_a_crash))

    def commit(database, *arguments, real=Database._commit):
        if next(left, None) is None:
            database.close()
            raise InterruptedError
        real(database, *arguments)

    with monkeypatch.context() as crashing:
        crashing.setattr(Database, "_commit", commit)
        with pytest.raises(InterruptedError):
            Replica(tmp_path / "replica", "process")

    with closing(Replica(tmp_path / "replica", "process")) as replica:
        draft = Draft(replica, SequencerSettings(), replica.head.clock)
        draft.add([session_event(*each) for each in [*SENT, ("t", "e1", "prod"), ("s", "e4", "prod")]])
        assert (draft.counts.duplicates, draft.counts.events, draft.counts.rejected) == (3, 1, 1)

        key, prod = Resource("session:s", origin=SESSIONS).key(), Grants(workspaces={"prod": None})
        assert replica.global_seqs_of([key], replica.head.global_seq, 9, prod) == [1]
        assert [event.global_seq for event in replica.events_named("e3", prod)] == [3]
