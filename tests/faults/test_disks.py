"""A damaged or full disk is told apart from other failures, and dealt with."""

import shutil
from contextlib import closing

import pytest

from tailwatch.tables.storage.database import Database
from tailwatch.tables.storage.faults import DamagedError, fault_in
from tailwatch.tables.storage.formats import StorageError
from tests.faults.disk import DAMAGE, damage, scribble
from tests.faults.launched import Launched
from tests.faults.workload import write_configuration
from tests.support.api import Api, free_port
from tests.support.processes import eventually, tailwatch
from tests.support.records import change
from tests.support.site import Site

IDS = "from events | project resource.id as id"
ITEMS = [(b"%05d" % n, b"%d" % n**9) for n in range(5000)]


def stored(path):
    with closing(Database(path, ["t"], "machine")) as database:
        database.write({"t": ITEMS})
        database.flush()
    return path


@pytest.mark.parametrize("how", DAMAGE)
def test_damage_is_never_taken_for_an_empty_table(tmp_path, how):
    assert damage(stored(tmp_path / "db"), how)
    with pytest.raises(DamagedError), closing(Database(tmp_path / "db", ["t"], "machine")) as database:
        list(database["t"].scan(b""))


@pytest.mark.parametrize("read", [lambda table: table.get(b"00000"), lambda table: list(table.scan(b""))])
def test_damage_that_a_reader_finds_later_is_noted_for_the_host(tmp_path, read):
    scribble(max(stored(tmp_path / "db").glob("*.sst"), key=lambda path: path.stat().st_size))
    with closing(Database(tmp_path / "db", ["t"], "machine")) as database:
        assert fault_in(tmp_path) is None
        with pytest.raises(DamagedError):
            read(database["t"])
    assert fault_in(tmp_path).path == tmp_path / "db"


def test_a_folder_that_cannot_be_made_or_is_in_use_is_not_damaged(tmp_path):
    (tmp_path / "link").symlink_to("nowhere")
    with closing(Database(tmp_path / "db", ["t"], "machine")):
        for path, text in ((tmp_path / "db", "another Tailwatch"), (tmp_path / "link/db", "cannot open")):
            with pytest.raises(StorageError, match=text) as refusal:
                Database(path, ["t"], "machine")
            assert refusal.type is StorageError


def overwrite_the_write_ahead_log(replica):
    scribble(max(replica.glob("*.log")), at=40)


@pytest.mark.parametrize("spoil", [overwrite_the_write_ahead_log, shutil.rmtree])
def test_serve_refuses_to_go_on_without_what_it_acknowledged(tmp_path, spoil):
    rule = f'[subscriptions.ids]\nprincipal = "ops"\nquery = "{IDS}"\nstart = "earliest"\nsinks = ["file"]'
    with closing(Site(tmp_path, more=rule)) as site:
        site.start().send(*(change(str(n)) for n in range(20)))
        site.until(site.alerts)
    spoil(tmp_path / "var-0/replica")
    done = tailwatch("serve", "--config", site.config, TAILWATCH_DATA_DIR="var-0")
    assert done.returncode == 3
    assert b"replica is damaged" in done.stderr and b"tailwatch restore" in done.stderr


def test_serve_says_that_its_disk_is_full_and_goes_on_when_there_is_room(tmp_path):
    address = f"127.0.0.1:{free_port()}"
    config = write_configuration(tmp_path, address, 'type = "file"\npath = "a.jsonl"', "http://127.0.0.1:1")
    api = Api(f"http://{address}", "ops-token")
    with closing(Launched("serve", "serve", config)) as serve:
        serve.start()
        eventually(api.is_ready)
        api.append(change("before"))
        with serve.disk.full(serve.process):
            assert serve.logs("waiting for 64 MiB of room", since=0)
            refusal = api.request("POST", "/v1/events", b"")
            assert (refusal.error, refusal.body["error"]["message"]) == (
                (503, "unavailable"),
                "the disk is full",
            )
            assert (api.request("GET", "/healthz").status, api.is_ready()) == (200, False)
        eventually(api.is_ready)
        api.append(change("after"))
        assert api.query(IDS)["rows"] == [{"id": "before"}, {"id": "after"}]


@pytest.mark.kafka
def test_a_worker_sets_aside_what_is_damaged_and_fills_it_again(deployment):
    deployment.topics.create(deployment.source)
    deployment.configure({"n": ("ops", "from resources | summarize count() as n")}, shards=1)
    deployment.send(change("a"))
    worker = deployment.start()
    worker.until(lambda: {"n": 1} in deployment.rows("n"))
    assert worker.stop() == 0

    for name in ("replica", "shard-0"):  # the one is opened at the start, and the other only later
        assert damage(deployment.folder / "var" / name, "overwritten tables")
    deployment.send(change("a"), change("b"))
    worker = deployment.start()
    worker.until(lambda: {"n": 2} in deployment.rows("n"))
    assert worker.log.count("it is set aside as") == 2
    assert (deployment.folder / "var/damaged/CURRENT").exists()
    assert worker.stop() == 0
