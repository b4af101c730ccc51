"""Starting on a live system: resources that are older than the topic."""

import gzip
import json

import pytest

from tailwatch.pipeline.decoding.exports import decode_export
from tailwatch.pipeline.decoding.records import PlainRecord, UnreadableError
from tailwatch.pipeline.language.expressions.fields import resource_json
from tests.support.processes import tailwatch
from tests.support.records import change, delete

ROW = {
    "id": "c-1",
    "type": "k8s_cluster",
    "workspace_id": "prod",
    "org_id": None,
    "created_at": "2026-05-14T15:30:00.000Z",
    "updated_at": None,
    "reporter": dict.fromkeys(["instance_id", "local_resource_id", "api_href", "console_href"])
    | {"type": "acm", "version": "2"},
    "labels": {"team": "a"},
    "data": {"status": "READY"},
}
KESSEL = {
    "metadata": {
        "id": "c-1",
        "resource_type": "k8s_cluster",
        "workspace_id": "prod",
        "org_id": "",
        "created_at": "2026-05-14 17:30:00+02",
        "deleted_at": None,
        "labels": [{"key": "team", "value": "a"}],
    },
    "reporter_data": {"reporter_type": "acm", "reporter_version": "2"},
    "resource_data": {"status": "READY"},
}


def decoded(value):
    return decode_export(PlainRecord(json.dumps(value).encode()))


@pytest.mark.parametrize(
    "value",
    [
        ROW,
        {"resource": ROW},
        {"kind": "enter", "row": {"resource": ROW}},
        KESSEL,
        {"specversion": "1.0", "data": KESSEL},
    ],
)
def test_each_form_of_export_gives_the_same_resource(value):
    assert resource_json(decoded(value)) == ROW


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ({"id": "a"}, "needs an id and a type"),
        ({"id": "a", "type": "host", "workspace": "prod"}, "unknown field 'workspace'"),
        ({"id": "a", "type": "host", "data": 3}, "a field cannot be read"),
        ({"kind": "leave", "row": {"resource": ROW}}, "a change, not a resource"),
        ([1], "not a JSON object"),
    ],
)
def test_what_is_no_resource_is_rejected(value, cause):
    with pytest.raises(UnreadableError, match=cause):
        decoded(value)


def test_seeded_resources_are_state_but_no_events(make_site, tmp_path):
    site = make_site().start()
    alice = site.api("alice")
    alice.put("live", "from resources | project resource.id as id", start="earliest")
    alice.put("events", "from events | project resource.id as id, previous.data.n as was", start="earliest")
    site.send(change("newer", {"n": 2}), delete("gone"))
    rows = [
        {
            "id": name,
            "type": "host",
            "workspace_id": "staging" if name == "hidden" else "prod",
            "data": {"n": 1},
        }
        for name in ("newer", "gone", "old", "old", "doomed", "hidden")
    ]
    rows += [{"metadata": KESSEL["metadata"] | {"deleted_at": "2026-05-15T00:00:00Z"}}, {"id": "untyped"}]
    export = tmp_path / "export.json.gz"
    export.write_bytes(gzip.compress(json.dumps(rows, indent=2).replace("\n", "\r\n").encode("utf-8-sig")))

    def seed(principal):
        return tailwatch("seed", export, "--url", site.urls[-1], "--token", f"{principal}-token")

    assert seed("alice").returncode == 2
    done = seed("ops")
    assert (done.returncode, json.loads(done.stdout)) == (
        1,
        {"seeded": 3, "known": 3, "deleted": 1, "rejected": 1},
    )
    assert b"export.json.gz:" in done.stderr and b"needs an id and a type" in done.stderr
    site.send(change("old", {"n": 5}), delete("doomed"))
    assert json.loads(seed("ops").stdout)["seeded"] == 0

    events = [{"id": "newer", "was": None}, {"id": "old", "was": 1}, {"id": "doomed", "was": 1}]
    with alice.deliveries("events") as stream:
        assert [each["row"] for each in stream.replay()] == events
    assert alice.query("from events | project resource.id as id, previous.data.n as was")["rows"] == events
    with alice.deliveries("live") as stream:
        told = [(each["kind"], each["key"]) for each in stream.replay()]
    assert told == [("enter", "newer"), ("enter", "old"), ("enter", "doomed"), ("leave", "doomed")]
    state = alice.query("from resources | project resource.id as id, resource.data.n as n")["rows"]
    assert state == [{"id": "newer", "n": 2}, {"id": "old", "n": 5}]
