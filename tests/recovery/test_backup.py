import asyncio
import gzip
import tarfile
from contextlib import closing
from io import BytesIO

import pytest

from tailwatch.agents.embedded.backup import back_up
from tailwatch.agents.embedded.host import EmbeddedHost
from tailwatch.agents.embedded.restore import restore_backup
from tailwatch.agents.sinks.kinds.registry import make_sinks
from tailwatch.config.settings import Settings
from tailwatch.config.subscriptions import configured_definitions
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.basics.times import DAY
from tailwatch.pipeline.sequencing.sequencer import Draft, SequencerSettings
from tailwatch.tables.log.batches import Append
from tailwatch.tables.log.replica import Replica
from tailwatch.tables.storage.formats import StorageError
from tests.security.plot import proposal
from tests.support.api import asking
from tests.support.processes import json_lines, tailwatch
from tests.support.records import change

RIGHTS = 'all = true\ninsights = { read = ["*"], write = ["*"] }'
IDS = "from events | project resource.id as id"


def run(site, command, archive):
    return tailwatch(command, "--config", site.config, archive, TAILWATCH_DATA_DIR="var-0")


def test_a_running_store_comes_back_and_what_was_lost_is_told_apart(serve, tmp_path):
    site, archive, alerts = serve(), tmp_path / "backup.tar", tmp_path / "alerts.jsonl"
    site.set_grants(ops=RIGHTS)
    alerts.mkdir()  # so the sink fails, and has a backlog
    ops = site.start().api("ops")
    ops.put("ids", IDS, start="earliest", sinks=["file"])
    site.send(change("a", id="seen"), change("b"))
    insight = ops.ok("POST", "/v1/insights", proposal())
    with ops.deliveries("ids") as stored, ops.subscribe(IDS) as feed:
        kept, kept_feed = stored.take(2), feed.take(2)
        assert run(site, "backup", archive).returncode == 0
        site.send(change("lost"))
        (lost,), (lost_feed,) = stored.take(1), feed.take(1)
    assert archive.stat().st_mode & 0o077 == 0
    site.until(lambda: not list(tmp_path.glob("var-0/checkpoint-*")))
    live = run(site, "restore", archive)
    assert (live.returncode, b"is not empty" in live.stderr) == (2, True)

    site.close()
    (tmp_path / "var-0").rename(tmp_path / "broken")
    alerts.rmdir()
    assert run(site, "restore", archive).returncode == 0
    ops = site.start().api("ops")
    site.send(change("c"), change("d"), change("a", id="seen"))
    assert ops.ok("GET", f"/v1/insights/{insight['insightId']}")["revisions"] == [insight]
    with ops.deliveries("ids", f"?cursor={kept[0]['cursor']}") as stored:
        second, notice, *later = stored.take(4)
    assert second["deliveryId"] == kept[1]["deliveryId"]
    assert (notice["code"], notice["seq"]) == ("restored", lost["seq"])
    assert lost["deliveryId"] not in [each["deliveryId"] for each in (notice, *later)]
    with ops.subscribe(IDS, cursor=kept_feed[1]["cursor"]) as feed:
        assert [each["row"]["id"] for each in feed.take(2)] == ["c", "d"]
    site.until(lambda: [each["row"]["id"] for each in site.alerts() if "row" in each] == ["a", "b", "c", "d"])

    # The log has passed these places again, so only the restore's own record can tell that they are void.
    refused = ops.request("POST", "/v1/subscribe", asking(IDS, cursor=lost_feed["cursor"]))
    assert refused.error == (409, "cursor_mismatch")
    error = ops.request("GET", f"/v1/subscriptions/ids/deliveries?cursor={lost['cursor']}").body["error"]
    assert "restored from a backup" in error["message"]
    ops = site.restart().api("ops")
    with ops.deliveries("ids", f"?cursor={error['cursor']}") as stored:
        assert [each["deliveryId"] for each in stored.replay()] == [
            each["deliveryId"] for each in (notice, *later)
        ]


def test_an_open_window_survives_the_backup_of_a_stopped_store(tmp_path):
    def settings(name):
        config = tmp_path / f"{name}.toml"
        config.write_text(
            f"""
            data_dir = "{name}/{"deep" * 30}"
            [sinks.file]
            type = "file"
            path = "{name}.jsonl"
            [subscriptions.count]
            query = "from events | window 1d | summarize count() as n"
            start = "earliest"
            sinks = ["file"]
            """
        )
        return Settings.read(config)

    async def play(settings, records, until, meanwhile=lambda: None):
        host = EmbeddedHost(settings, make_sinks(settings), "process")
        async with host.running(configured_definitions(settings)):
            await host.ingest(records)
            await host.tick(until)
            await host.drain()
            await asyncio.to_thread(meanwhile)

    first, second, day = settings("first"), settings("second"), 20_000 * DAY
    two = [change("a", time=day), change("b", time=day)]
    asyncio.run(play(first, two, day, lambda: back_up(first.data_dir, tmp_path / "running.tar")))
    back_up(first.data_dir, tmp_path / "stopped.tar")
    restore_backup(tmp_path / "stopped.tar", second.data_dir)
    asyncio.run(play(second, [change("c", time=day + 1)], day + 2 * DAY))
    alerts = json_lines((tmp_path / "second.jsonl").read_text())
    assert [each["row"]["n"] for each in alerts if "row" in each] == [3]


def make_store(data_dir, **marks):
    with closing(Replica(data_dir / "replica", "process")) as replica:
        draft = Draft(replica, SequencerSettings(), 0)
        draft.add([change("a")])
        replica.append(Append.drafted(draft), **marks)


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    folder = tmp_path_factory.mktemp("backup")
    make_store(folder / "var", shards=1)
    back_up(folder / "var", folder / "good.tar")
    return folder / "good.tar"


def flip_a_bit(archive):
    with tarfile.open(fileobj=BytesIO(archive)) as members:
        at = next(each.offset_data for each in members if each.name.endswith(".sst"))
    return archive[:at] + bytes([archive[at] ^ 1]) + archive[at + 1 :]


def with_a_stray_path(archive):
    return archive[:1024] + tarfile.TarInfo("replica/../../stray").tobuf() + archive[1024:]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (flip_a_bit, "does not match its checksum"),
        (with_a_stray_path, "no part of a store"),
        (lambda archive: archive[: len(archive) // 2], "damaged|cut short"),
        (lambda archive: archive[:1024], "cut short"),
        (lambda archive: b"hello", "no backup"),
        (lambda archive: archive.replace(b'"format":2', b'"format":9', 1), "run a newer Tailwatch"),
    ],
)
def test_a_bad_archive_leaves_nothing(good, tmp_path, damage, cause):
    (tmp_path / "bad.tar").write_bytes(damage(good.read_bytes()))
    with pytest.raises((TailwatchError, StorageError), match=cause):
        restore_backup(tmp_path / "bad.tar", tmp_path / "var")
    assert list((tmp_path / "var").iterdir()) == []


def test_an_interrupted_restore_is_never_served_and_can_be_done_again(good, tmp_path):
    data_dir, packed = tmp_path / "var", tmp_path / "good.tar.gz"
    for name in ("restoring/shard-0", "replica"):
        (data_dir / name).mkdir(parents=True)
    with pytest.raises(StorageError, match="has not finished"):
        EmbeddedHost(Settings(data_dir=data_dir), {})
    packed.write_bytes(gzip.compress(good.read_bytes()))
    assert restore_backup(packed, data_dir).events == 1
    assert sorted(each.name for each in data_dir.iterdir()) == ["replica", "shard-0"]


def test_refusals(good, tmp_path):
    with pytest.raises(TailwatchError, match="exists already"):
        back_up(good.parent / "var", good)
    with pytest.raises(TailwatchError, match="no store"):
        back_up(tmp_path / "var", tmp_path / "new.tar")
    make_store(tmp_path / "var")
    with pytest.raises(TailwatchError, match="a worker's needs no backup"):
        back_up(tmp_path / "var", tmp_path / "new.tar")
    assert [each.name for each in tmp_path.iterdir()] == ["var"]


def test_what_people_have_left_among_the_audit_files_does_not_spoil_a_backup(tmp_path):
    make_store(tmp_path / "var", shards=1)
    kept = ["audit-2026-05-13.jsonl.gz", "audit-2026-05-14.jsonl"]
    (tmp_path / "var/audit/old").mkdir(parents=True)
    for name in (*kept, ".audit-2026-05-14.jsonl.swp", "audit-2026-05-14 copy.jsonl"):
        (tmp_path / "var/audit" / name).write_text(name)

    back_up(tmp_path / "var", tmp_path / "backup.tar")
    restore_backup(tmp_path / "backup.tar", tmp_path / "new")

    assert sorted(each.read_text() for each in (tmp_path / "new/audit").iterdir()) == kept
