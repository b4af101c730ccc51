"""A search by id does the same work, however many hidden events that id has, and in however many places."""

import asyncio
from dataclasses import replace

import pytest

from tailwatch.pipeline.basics.times import format_time
from tailwatch.tables.log import inventory
from tailwatch.tables.log.batch_cache import BatchCache
from tailwatch.tables.log.packing import Packed
from tailwatch.tables.storage.database import Table
from tests.properties import streams
from tests.properties.naive.log import Change
from tests.security import stage, worlds
from tests.security.plot import proposal
from tests.support.work import counting

SEEN, HIDDEN = "prod", [f"vault-{number}" for number in range(50)]
REQUESTS = [
    *(
        ("resources.history", {"id": name})
        for name in ("hidden", "partly", "session:hidden", "session:partly")
    ),
    ("resources.history", {"id": "partly", "page": {"size": 1}}),
    *(("resume.describe", {"sessionId": name}) for name in ("hidden", "partly")),
    *(("resume.describe", {"sessionId": name, "match": {"eventId": "0"}}) for name in ("hidden", "partly")),
    *(("insights.append", proposal(evidenceEventIds=[name])) for name in ("0", "hidden-0", "last")),
]


def change(name, event_id, workspace, kind="host"):
    reported = {"id": name, "type": kind, "workspace_id": workspace}
    return Change(event_id, "updated", streams.START, streams.START, reported)


def session(name, event_id, workspace):
    fields = dict.fromkeys(["runId", "turnId", "toolCallId", "payload"]) | {"provenance": {"runtime": None}}
    made = change(f"session:{name}", event_id, workspace, "agent_session")
    return replace(made, session=fields | {"sessionId": name}, session_event_type="x")


def history(hidden):
    yield change("partly", "first", SEEN)
    for number in range(hidden):
        workspace = HIDDEN[number % len(HIDDEN)]
        yield change("hidden", f"hidden-{number}", workspace)
        yield change("partly", f"partly-{number}", workspace)
        yield change("partly", f"typed-{number}", SEEN, f"type-{number}")
        yield session("hidden", str(number), HIDDEN[0])
        yield session("partly", str(number), None)
        yield session(f"twin-{number}", "last", workspace)
    yield change("partly", "again", SEEN)
    yield session("partly", "last", SEEN)


@pytest.fixture
def work(monkeypatch):
    """Counts seeks, the keys that scans give, and the entries and resources that are decoded."""
    stage.take_control(monkeypatch)
    counts, counted = counting(monkeypatch, scanned="keys")
    monkeypatch.setattr(Table, "seeker", lambda table, real=Table.seeker: counted("seeks", real(table)))
    monkeypatch.setattr(Packed, "entry", counted("entries", Packed.entry))
    monkeypatch.setattr(Packed, "part", counted("entries", Packed.part, lambda part: len(part[0])))
    monkeypatch.setattr(Packed, "batch", counted("entries", Packed.batch, lambda batch: len(batch.entries)))
    monkeypatch.setattr(inventory, "decode_resource", counted("resources", inventory.decode_resource))
    return counts


def test_hidden_events_add_no_work(tmp_path, work, monkeypatch):
    async def measure(hidden):
        case = worlds.Case({SEEN: ["host", "agent_session"]}, 100, [], [], 0, 1)
        async with stage.running_world(tmp_path / str(hidden), case) as world:
            await world.play(list(history(hidden)), streams.START)
            alice, found = world.reader("alice"), []
            for operation, body in REQUESTS:
                await world.host.settle()
                work.clear()
                with monkeypatch.context() as uncached:
                    uncached.setattr(world.host.node.replica, "_recent", BatchCache())
                    answer = await alice.ask(operation, body)
                found.append((operation, body, "error" in answer, dict(work)))
            return found

    without = asyncio.run(measure(0))
    assert asyncio.run(measure(200)) == without
    assert [counts.get("entries") for _, _, _, counts in without[:4]] == [None, 2, None, 1]


def test_why_does_the_same_work_for_a_hidden_resource_as_for_a_missing_one(tmp_path, work):
    async def measure():
        case = worlds.Case({SEEN: ["host"]}, 100, [], [], 0, 1)
        async with stage.running_world(tmp_path / "world", case) as world:
            await world.play([*history(20), streams.START + 1000], streams.START + 1000)
            alice = world.reader("alice")
            await alice.ask("subscriptions.put", {"query": "from resources | summarize count() as n"}, "s")
            for past in ({}, {"asOf": format_time(streams.START)}):
                found = []
                for name in ("hidden", "hiddem"):
                    await world.host.settle()
                    work.clear()
                    found.append((await alice.ask("subscriptions.why", {"id": name} | past, "s"), dict(work)))
                assert found[0] == found[1] and found[0][0]["error"]["code"] == "not_found"

    asyncio.run(measure())
