import asyncio
import fcntl
import os
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from tailwatch.agents.sinks.kinds.file import FileSink
from tailwatch.config.sinks import FileSinkSettings
from tailwatch.tables.shards.sink_ledger import Outgoing
from tests.sinks.rules import IDS, rule
from tests.support.records import change

LINE = b'{"deliveryId":"a","seq":1}\n'


def sink_to(path):
    return FileSink(FileSinkSettings(type="file", path=path))


def send(sink):
    asyncio.run(sink.send([Outgoing("", "name", "name", None, 1, "row", 0, LINE.rstrip(), b"", None, ())]))


@pytest.mark.parametrize(
    ("before", "kept"),
    [
        pytest.param(b"", b"", id="empty"),
        pytest.param(LINE, LINE, id="whole"),
        pytest.param(LINE + LINE[:5], LINE, id="torn early"),
        pytest.param(LINE + LINE[:-1], LINE, id="torn at the newline"),
        pytest.param(LINE[:20], b"", id="torn first line"),
        pytest.param(LINE + LINE[:15] + b"x" * 200_000, LINE, id="torn long line"),
        pytest.param(LINE + b"a note", LINE + b"a note\n", id="foreign text"),
        pytest.param(b'{"other": 1}', b'{"other": 1}\n', id="foreign JSON"),
    ],
)
def test_a_torn_delivery_is_removed_and_other_text_is_kept(tmp_path, before, kept):
    path = tmp_path / "alerts"
    path.write_bytes(before)

    send(sink_to(path))

    assert path.read_bytes() == kept + LINE


def test_the_file_is_made_and_may_be_rotated(tmp_path):
    path = tmp_path / "new" / "alerts"
    sink = sink_to(path)

    send(sink)
    rotated = path.rename(tmp_path / "old")
    send(sink)

    assert path.read_bytes() == rotated.read_bytes() == LINE


def test_a_line_that_another_worker_is_writing_is_not_taken_for_torn(tmp_path):
    path = tmp_path / "alerts"
    with path.open("ab", buffering=0) as other, ThreadPoolExecutor() as pool:
        fcntl.flock(other, fcntl.LOCK_EX)
        other.write(LINE[:20])
        sending = pool.submit(send, sink_to(path))
        wait([sending], timeout=0.3)
        other.write(LINE[20:])
        other.close()

    assert path.read_bytes() == 2 * LINE


def test_a_pipe_that_nobody_reads_does_not_keep_the_server_from_stopping(serve, tmp_path):
    os.mkfifo(tmp_path / "alerts.jsonl")
    site = serve(more=rule("hosts", IDS, ["file"])).start()
    site.send(change("a"))
    site.until(lambda: site.api("ops").ok("GET", "/v1/status")["sinks"][0]["backlog"])

    assert site.services[0].stop() == 0
