"""An operator edits `shards` and restarts. Readers and sinks notice nothing."""

import json
import re
import shutil
from contextlib import ExitStack, closing

import pytest

from tailwatch.agents.embedded.backup import back_up
from tailwatch.agents.embedded.restore import restore_backup
from tailwatch.agents.worker.topics import Topics
from tailwatch.config.settings import Settings
from tailwatch.tables.log.replica import Replica
from tailwatch.tables.storage.formats import StorageError
from tests.api.conftest import site_maker
from tests.formats.story import FIXTURES, prepare
from tests.formats.test_fixtures import unpack
from tests.support.processes import eventually
from tests.support.receivers import HttpReceiver
from tests.support.records import change, delete

pytestmark = pytest.mark.slow
NAMES = [f"view-{number}" for number in range(6)]
VIEW = "from resources | where resource.data.bad | project resource.id as id"


@pytest.fixture
def make(request, tmp_path):
    with ExitStack() as stack:
        yield lambda host: site_maker(request, host, tmp_path, stack)()


def subscribe(site):
    for name in NAMES:
        assert site.api("alice").put(name, VIEW, sinks=["file"]).status == 201


def bad(*names):
    return [change(name, {"bad": True}) for name in names]


def expect(site, *told):
    """The sink has had exactly this from each view, once, and readers get the same."""
    site.until(lambda: len(site.alerts()) >= len(told) * len(NAMES))
    for name in NAMES:
        sent = [each for each in site.alerts() if each["subscription"] == name]
        assert [(each["seq"], each["kind"], each["key"]) for each in sent] == [
            (seq, *each) for seq, each in enumerate(told, 1)
        ]
        with site.api("alice").deliveries(name) as stream:
            assert [each["deliveryId"] for each in stream.replay()] == [each["deliveryId"] for each in sent]


def start(site, number, shards, **variables):
    site.services[number] = site._start(number, {"TAILWATCH_SHARDS": str(shards), **variables})
    return site.services[number]


def until_running(site, shards):
    """A worker that starts again by itself listens on a new port."""

    def is_running():
        for number, service in enumerate(site.services):
            site.urls[number] = re.findall(r"listening on (\S+)", service.log)[-1]
        if not all(site.api(None, number).is_ready() for number in range(len(site.services))):
            return False
        return len(site.api("ops").request("GET", "/v1/status").body.get("owners", {})) == shards + 1

    for service in site.services:
        service.until_logged("listening on")
    eventually(is_running, lambda: "\n\n".join(service.log for service in site.services))


def test_serve_also_after_a_restore(make, tmp_path):
    site = make("serve").start()
    subscribe(site)
    site.send(*bad("a", "b"))
    expect(site, ("enter", "a"), ("enter", "b"))

    site.restart(TAILWATCH_SHARDS="5")
    site.send(delete("a"))
    expect(site, ("enter", "a"), ("enter", "b"), ("leave", "a"))
    assert "changed from 2 to 5 shards" in site.services[0].log

    data_dir = tmp_path / "var-0"
    assert back_up(data_dir, tmp_path / "backup.tar").shards == 5
    assert site.services[0].stop() == 0
    with closing(Replica(data_dir / "replica", "process")) as replica:
        replica.set_marks(moving_to=3)
    with pytest.raises(StorageError, match="has not finished"):
        back_up(data_dir, tmp_path / "half.tar")
    shutil.rmtree(data_dir)
    restore_backup(tmp_path / "backup.tar", data_dir)
    site.start(TAILWATCH_SHARDS="1")

    assert [each.name for each in data_dir.glob("shard-*")] == ["shard-0"]
    for name in NAMES:
        with site.api("alice").deliveries(name) as stream:
            kinds = [each.get("code", each["kind"]) for each in stream.replay()]
        assert kinds == ["enter", "enter", "leave", "restored"]


@pytest.mark.kafka
def test_workers_one_by_one_then_with_a_kill_and_empty_disks(make, tmp_path):
    site = make("worker").start(2)
    subscribe(site)
    site.send(*bad("a", "b"))
    told = [("enter", "a"), ("enter", "b")]
    expect(site, *told)

    assert site.services[0].stop() == 0
    first = start(site, 0, 3)
    first.until_logged("set to shards = 3: that changes once all workers have the same setting")
    assert site.services[1].stop() == 0
    second = start(site, 1, 3)
    second.until(lambda: "changing from 2 to 3 shards" in first.log + second.log)
    site.topics.send(site.source, [delete("a")])
    for service in site.services:
        service.until(lambda each=service: "listening" in each.log.partition("the data has 3 shards")[2])
    until_running(site, 3)
    expect(site, *(told := [*told, ("leave", "a")]))

    for number, service in enumerate(site.services):
        assert service.stop() == 0
        shutil.rmtree(tmp_path / f"var-{number}")
    del site.services[1], site.urls[1]
    killed = start(site, 0, 1)
    killed.until_logged("changing from 3 to 1 shards")
    killed.kill()
    site.topics.send(site.source, [delete("b"), *bad("c")])
    start(site, 0, 1).until_logged("running shard-0, with 6")
    until_running(site, 1)
    expect(site, *told, ("leave", "b"), ("enter", "c"))

    assert [each.name for each in tmp_path.glob("var-0/*shard*")] == ["shard-0"]
    left = {
        (each.partition, each.key): each.value for each in site.topics.read(f"{site.prefix}.state-changelog")
    }
    assert {key[1:2] for (number, key), value in left.items() if number and value} <= {b"L", b"m"}
    assert not any("Traceback" in path.read_text() for path in tmp_path.glob("*.log"))


@pytest.mark.parametrize("host", ["serve", pytest.param("worker", marks=pytest.mark.kafka)])
def test_format_1_at_its_upgrade_where_an_administrator_adds_the_partitions(make, host):
    site = make(host)
    cursor = json.loads((FIXTURES / "1" / f"{host}.json").read_text())["cursors"]["deliveries"]
    unpack(site, FIXTURES / "1")
    with closing(HttpReceiver().start()) as receiver:
        prepare(site, receiver)
        if host == "serve":
            site.start(1, TAILWATCH_SHARDS="3")
        else:
            create_the_other_topics(site)
            site.services, site.urls = [None], [""]
            worker = start(site, 0, 3, TAILWATCH_KAFKA_CREATE_TOPICS="false")
            worker.until_logged("an administrator must add partitions")
            for topic, partitions in re.findall(r"--alter --topic (\S+) --partitions (\d)", worker.log):
                site.topics.add_partitions(topic, int(partitions))
            worker.until_logged("running shard-2")
            until_running(site, 3)
        site.send(change("a", {"status": "READY"}), change("d", {"status": "FAILED"}))

        with site.api("alice").deliveries("view", f"?cursor={cursor}") as stored:
            told = [(each["seq"], each["kind"], each["key"]) for each in stored.take(3)]
        assert told == [(2, "enter", "b"), (3, "leave", "a"), (4, "enter", "d")]
        site.until(lambda: len(receiver.taken()) == 3)  # the firing of b was parked
        assert {each["key"]: each["kind"] for each in receiver.taken()} == {
            "a": "leave",
            "b": "enter",
            "d": "enter",
        }


def create_the_other_topics(site):
    for spec in Topics(Settings.read(site.config)).specs:
        if spec.name not in site.topics.names():
            site.topics.create(spec.name, spec.partitions, **spec.settings)
