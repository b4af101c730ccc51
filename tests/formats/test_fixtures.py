"""Every build opens, whole, what each earlier format stored: a store, the internal topics, and cursors."""

import asyncio
import gzip
import json
import tarfile
from base64 import b64decode
from contextlib import closing

import pytest

from tailwatch.agents.embedded.host import EmbeddedHost
from tailwatch.config.settings import Settings
from tailwatch.pipeline.basics.times import DAY
from tailwatch.pipeline.decoding.records import PlainRecord
from tailwatch.pipeline.shards.shard import shard_of
from tailwatch.tables.storage.database import Database
from tailwatch.tables.storage.formats import FORMAT
from tests.api.test_duplicates import lose_the_disk
from tests.formats.story import FIXTURES, IDS, TOPICS, VIEW, prepare
from tests.support.insight_site import proposal
from tests.support.processes import tailwatch
from tests.support.receivers import HttpReceiver
from tests.support.records import change

VERSIONS = sorted(int(folder.name) for folder in FIXTURES.iterdir())


def unpack(site, folder):
    if site.command == "serve":
        with tarfile.open(folder / "serve.tar.gz") as archive:
            archive.extractall(site.folder / "var-0", filter="data")
        return
    for name, stored in json.loads(gzip.decompress((folder / "topics.json.gz").read_bytes())).items():
        topic, policy = f"{site.prefix}.{name}", "delete" if name in ("log", "deliveries") else "compact"
        site.topics.create(topic, TOPICS[name], cleanup_policy=policy, retention_ms="-1")
        records = (
            PlainRecord(value and b64decode(value), key and b64decode(key), partition=partition)
            for partition, key, value in stored
        )
        site.topics.send(topic, records)


def rows(api, name):
    with api.deliveries(name) as stream:
        return [each.get("row") or each["rows"] for each in stream.replay()]


@pytest.mark.parametrize("version", VERSIONS)
def test_it_opens_and_goes_on(make_site, version):
    site, folder = make_site(), FIXTURES / str(version)
    kept = json.loads((folder / f"{site.command}.json").read_text())
    cursors = kept["cursors"]
    unpack(site, folder)
    with closing(HttpReceiver().start()) as receiver:
        alice = prepare(site, receiver).start(1).api("alice")

        assert alice.query(IDS, page={"cursor": cursors["page"]})["rows"] == [{"id": "gone"}, {"id": "gone"}]
        repeat = change("a", {"status": "a duplicate, so never seen"}, id="a")
        site.send(repeat, change("a", {"status": "READY"}), change("d", {"status": "FAILED"}))

        with (
            alice.subscribe(VIEW, cursor=cursors["feed"]) as feed,
            alice.deliveries("view", f"?cursor={cursors['deliveries']}") as stored,
        ):
            for stream in (feed, stored):
                told = [(each["seq"], each["kind"], each["key"]) for each in stream.replay()]
                assert told == [(2, "enter", "b"), (3, "leave", "a"), (4, "enter", "d")]
        assert rows(alice, "secret") == [{"id": "d"}]
        assert rows(alice, "census")[-3:] == [
            {"status": "FAILED", "n": 1, "most": 2},
            {"status": "READY", "n": 2, "most": 3},
            {"status": "FAILED", "n": 2, "most": 2},
        ]
        past = alice.ok("POST", "/v1/resources/history", {"id": "a"})["events"]
        assert [each["resource"]["data"]["status"] for each in past] == ["READY", "FAILED"]
        assert alice.request("POST", "/v1/insights", proposal("finding", "b")).status == 201
        evidence = alice.ok("GET", f"/v1/insights/{kept['insight']}/evidence")["evidence"]
        assert [each["event"]["resource"]["data"] for each in evidence] == [{"status": "FAILED", "n": 1}]

        # The firing of b was parked, and goes out without being asked for.
        site.until(lambda: len(receiver.taken()) == 3)
        told = {each["key"]: each for each in receiver.taken()}
        assert {key: each["kind"] for key, each in told.items()} == {"a": "leave", "b": "enter", "d": "enter"}
        assert told["a"]["alert"]["key"] == kept["firing"]
        site.until(lambda: alice.ok("GET", "/v1/parked")["total"] == 0)

        site.send(change("e", {"n": 2.5}))
        assert rows(alice, "largest")[-1] == [{"id": "c"}, {"id": "e"}]


@pytest.mark.parametrize("version", VERSIONS)
def test_its_windows_and_attempts_end_as_they_would_have(serve, version):
    site = prepare(serve(), HttpReceiver())
    unpack(site, FIXTURES / str(version))
    settings = Settings.read(site.config).model_copy(update={"data_dir": site.folder / "var-0"})

    async def ended():
        host = EmbeddedHost(settings, {})
        async with host.running(()):
            await host.tick(host.node.replica.head.clock + 63 * DAY)
            await host.settle()
            named = {each.name: each for each in host.node.replica.definitions.values()}
            return [
                json.loads(bytes(delivery))["row"]
                for each in (named["window"], named["silence"])
                for delivery in host.shards[shard_of(each.key, 2)]
                .store.run_after(each.incarnation, 0)
                .deliveries
            ]

    assert asyncio.run(ended()) == [{"total": 6}, {"id": "a"}, {"id": "b"}]


def test_the_new_format_is_written_from_the_start_so_that_an_earlier_release_refuses_the_data(make_site):
    site = make_site()
    unpack(site, FIXTURES / "1")
    prepare(site, HttpReceiver()).start(1)

    if site.command == "worker":
        site.until(lambda: site.topics.read(f"{site.prefix}.log")[-1].value[0] == FORMAT)
    assert site.services[0].stop() == 0
    with closing(Database(site.folder / "var-0" / "replica", (), "process")) as database:
        assert database.format == FORMAT


def test_the_ids_of_format_1_outlive_the_log_and_the_disk(make_site):
    site = make_site()
    unpack(site, FIXTURES / "1")
    prepare(site, HttpReceiver()).start(1)

    lose_the_disk(site)
    site.send(change("a", {"status": "a duplicate, so never seen"}, id="a"))

    assert site.api("alice").query(VIEW)["rows"] == [{"id": "a"}, {"id": "b"}]


def test_a_backup_leaves_an_earlier_format_as_it_is_and_a_restore_migrates_it(serve, tmp_path):
    site, archive = prepare(serve(), HttpReceiver()), tmp_path / "backup.tar"
    unpack(site, FIXTURES / "1")

    assert tailwatch("backup", "--config", site.config, archive, TAILWATCH_DATA_DIR="var-0").returncode == 0
    with closing(Database(tmp_path / "var-0" / "replica", (), "process")) as database:
        assert database.format == 1
    with tarfile.open(archive) as opened:
        assert json.load(opened.extractfile("tailwatch-backup.json"))["format"] == 1

    (tmp_path / "var-0").rename(tmp_path / "old")
    assert tailwatch("restore", "--config", site.config, archive, TAILWATCH_DATA_DIR="var-0").returncode == 0
    assert site.start().api("alice").ok("POST", "/v1/resources/history", {"id": "a"})["events"]
