import json

import pytest
from msgspec.structs import replace

from tailwatch.agents.worker.dead_letters import dead_letter
from tailwatch.pipeline.decoding.records import PlainRecord
from tailwatch.pipeline.sequencing.sequencer import Reject
from tailwatch.runtime.clock import wall_clock
from tests.support.processes import json_lines, tailwatch
from tests.support.records import change, padded
from tests.support.site import KafkaSite

SEARCH, REPLAY, MENDED = (f"/v1/dead-letters/{name}" for name in ("search", "replay", "mended"))


def command(site, *arguments, **options):
    return tailwatch("dead-letters", *arguments, "--url", site.urls[-1], "--token", "ops-token", **options)


def broken(record):
    return replace(record, value=record.value.replace(b"redhat.inventory", b"redhat.inventroy"))


def letters(site, **filters):
    return site.api("ops").ok("POST", SEARCH, filters)["letters"]


def outcomes(done):
    return [each["outcome"] for each in json_lines(done.stdout)]


def events_of(site, resource):
    query = f'from events | where resource.id = "{resource}" | project eventId, resource.data.v as v'
    return site.api("ops").query(query, freshness={"kind": "wait"})["rows"]


def test_export_mend_and_replay(make_site, tmp_path):
    site, now = make_site().start(1), wall_clock()
    nameless = change("nameless", {"v": 1}, time=now)
    value = json.loads(nameless.value)
    del value["payload"]["id"]
    nameless = replace(
        nameless, value=json.dumps(value).encode(), headers=[], topic="t", partition=0, offset=0
    )
    stale, large = change("busy", {"v": "old"}, time=now - 5000, id="old"), padded("large", 900_000)
    site.send(
        *map(broken, (nameless, stale, large)),
        replace(change("junk"), value=b"\xff\x1b[2J"),
        change("busy", {"v": "new"}, time=now, id="new"),
    )

    listed = json_lines(command(site, "list").stdout)
    ids, on_kafka = [each["id"] for each in listed], isinstance(site, KafkaSite)
    assert [each["truncated"] for each in listed] == [False, False, on_kafka, False]
    assert [each["id"] for each in letters(site, cause="INVENTROY")] == ids[:3]
    assert [each["id"] for each in letters(site, ids=ids[1::2])] == ids[1::2]
    assert letters(site, topic="other") == letters(site, until="2001-01-01T00:00:00Z") == []
    assert letters(site, partition=7) == letters(site, since="2999-01-01T00:00:00Z") == []
    page = site.api("ops").ok("POST", SEARCH, {"limit": 3})
    assert [each["id"] for each in letters(site, start=page["next"])] == ids[3:]
    for path in (SEARCH, REPLAY, MENDED):
        assert site.api("alice").request("POST", path, {}).error == (403, "permission_denied")

    as_they_are = command(site, "replay", "--all")
    assert (as_they_are.returncode, outcomes(as_they_are)) == (1, ["rejected"] * 4)
    assert len(letters(site)) == 4

    mended = tmp_path / "mend.jsonl"
    dump = command(site, "export").stdout.replace(b"inventroy", b"inventory")
    mended.write_bytes(b"\xef\xbb\xbf" + dump.replace(b"\n", b"\r\n"))
    first = command(site, "replay", mended)
    assert outcomes(first) == ["event", "superseded", "event", "rejected"]
    assert json_lines(first.stdout)[1]["place"] == f"{mended}:2"
    assert events_of(site, "busy") == [{"eventId": "new", "v": "new"}]
    assert outcomes(command(site, "replay", mended, "--force")) == [
        "duplicate",
        "event",
        "duplicate",
        "rejected",
    ]
    assert events_of(site, "nameless") == [{"eventId": listed[0]["place"], "v": 1}]
    assert [row["v"] for row in events_of(site, "busy")] == ["new", "old"]

    if on_kafka:
        assert len(site.topics.read(site.source)) == 7  # the five, and two markers
        stranger = site.api("ops").ok("POST", MENDED, dump.splitlines()[0].replace(b"-outbox", b"-other"))
        assert "not a source" in stranger["outcomes"][0]["detail"]
        site.topics.delete_records(site.source, 7)
        send_gap(site)
        (gap,) = (each for each in letters(site, records=True) if each["gap"])
        assert "record" not in gap
        answer = site.api("ops").ok("POST", REPLAY, {"ids": [ids[2], gap["id"], 10**6]})
        assert [each["outcome"] for each in answer["outcomes"]] == ["gone"] * 3


def send_gap(site):
    key, value, headers = dead_letter(
        Reject(PlainRecord(None, topic=site.source, partition=0, offset=0), "gap")
    )
    site.topics.send(
        f"{site.prefix}.dead-letters", [PlainRecord(value, key or b"", headers), PlainRecord(b"foreign")]
    )


def test_serve_keeps_a_broken_line_whole_and_once_until_retention(serve):
    site = serve().start()
    line = json.dumps(json.loads(padded("long", 5000).value)).encode()
    for _ in range(2):
        site.api("ops").ok("POST", "/v1/events", line.replace(b'"1.0",', b'"1.0",,') + b"\n")
    site.close()
    assert len(letters(site.start())) == 1
    shown = command(site, "list", "--format", "table").stdout
    assert b"body:1  broken JSON" in shown
    done = command(site, "replay", "-", stdin=command(site, "export").stdout.replace(b",,", b","))
    assert (done.returncode, outcomes(done)) == (0, ["event"])
    site.configure('[retention]\ndead_letters = "1s"')
    site.restart().until(lambda: not letters(site))


@pytest.mark.parametrize("arguments", [[], ["--all", "--id", "1"]])
def test_replay_must_be_told_what_to_replay(arguments):
    done = tailwatch("dead-letters", "replay", *arguments, "--url", "http://127.0.0.1:1")
    assert done.returncode == 2
    assert b"say what to replay" in done.stderr
