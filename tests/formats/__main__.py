"""python -m tests.formats: make the fixture of this build's stored format. Never remake a released one."""

import gzip
import json
import sys
import tarfile
from base64 import b64encode
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from tailwatch.tables.storage.formats import FORMAT
from tests.formats.story import FIXTURES, IDS, QUERIES, TOPICS, VIEW, prepare
from tests.support.broker import running_broker
from tests.support.insight_site import proposal
from tests.support.receivers import HttpReceiver
from tests.support.records import change, delete
from tests.support.site import KafkaSite, Site
from tests.support.topics import Topics


def play(site, receiver):
    """Returns what a later build must be able to go on from."""
    receiver.answer = lambda body: 400 if b'"key":"b"' in body else 200
    alice = prepare(site, receiver).start(1).api("alice")
    for name, query in QUERIES.items():
        assert alice.put(name, query, start="earliest", sinks=["hook"] * (name == "view")).status == 201
    alice.put(
        "secret",
        f"{IDS.replace('| project', 'and resource.id = $id | project')}",
        secretParameters={"id": "d"},
    )
    states = {"a": ("FAILED", 1), "b": ("FAILED", 2), "c": ("READY", 3), "gone": ("READY", 0)}
    site.send(
        *(change(name, {"status": status, "n": n}, id=name) for name, (status, n) in states.items()),
        delete("gone"),
    )
    insight = alice.ok("POST", "/v1/insights", proposal("finding", "a"))
    site.until(lambda: receiver.taken() and alice.ok("GET", "/v1/parked")["total"])
    with alice.subscribe(VIEW) as feed, alice.deliveries("view") as stored:
        cursors = {"feed": feed.replay()[0]["cursor"], "deliveries": stored.replay()[0]["cursor"]}
    cursors["page"] = alice.query(IDS, page={"size": 3})["nextCursor"]
    assert site.services[0].stop() == 0
    return {
        "cursors": cursors,
        "insight": insight["insightId"],
        "firing": receiver.taken()[0]["alert"]["key"],
    }


def anonymous(member):
    """RocksDB's own logs name the machine's paths."""
    if Path(member.name).name.startswith("LOG"):
        return None
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def main():
    folder = FIXTURES / str(FORMAT)
    if folder.exists():
        sys.exit(f"there is a fixture of format {FORMAT} already")
    folder.mkdir(parents=True)
    with TemporaryDirectory() as scratch, closing(HttpReceiver().start()) as receiver:
        with closing(Site(Path(scratch))) as site:
            (folder / "serve.json").write_text(json.dumps(play(site, receiver), indent=1) + "\n")
        with tarfile.open(folder / "serve.tar.gz", "w:gz") as archive:
            for name in ("replica", "shard-0", "shard-1"):
                archive.add(Path(scratch, "var-0", name), name, filter=anonymous)
    with (
        TemporaryDirectory() as scratch,
        closing(HttpReceiver().start()) as receiver,
        running_broker() as broker,
        closing(Topics(broker.address)) as topics,
        closing(KafkaSite(Path(scratch), topics)) as site,
    ):
        (folder / "worker.json").write_text(json.dumps(play(site, receiver), indent=1) + "\n")
        records = {
            name: [
                [each.partition, *(part and b64encode(part).decode() for part in (each.key, each.value))]
                for each in topics.read(f"{site.prefix}.{name}")
            ]
            for name in TOPICS
        }
        (folder / "topics.json.gz").write_bytes(gzip.compress(json.dumps(records).encode(), mtime=0))


if __name__ == "__main__":
    main()
