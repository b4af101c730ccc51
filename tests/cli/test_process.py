"""What only a real process shows: pipes, signals and a terminal."""

import json
import os
import pty
import signal
import subprocess
from contextlib import contextmanager, suppress

import pytest

from agents.files.dump import dump_line
from tests.support.processes import PATIENCE_SECONDS, TAILWATCH, environment, eventually
from tests.support.records import change

PIPE = subprocess.PIPE
IDS = "from events | project resource.id as id"


@contextmanager
def started(*arguments, stdout=PIPE, stderr=PIPE, **variables):
    with subprocess.Popen(
        [TAILWATCH, *arguments],
        stdin=PIPE,
        stdout=stdout,
        stderr=stderr,
        bufsize=0,
        env=environment(**variables),
        # A test run in the background of a shell ignores Ctrl-C, and so would its children.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_live_stdin_is_answered_at_once_and_a_signal_leaves_nothing_behind(tmp_path, number):
    with started("query", "-", "-q", IDS, TMPDIR=str(tmp_path), LC_ALL="C") as process:
        for name in ("a", "é"):
            process.stdin.write(dump_line(change(name)))
            assert json.loads(process.stdout.readline())["row"] == {"id": name}
        process.send_signal(number)

        assert process.wait(PATIENCE_SECONDS) == 128 + number
        assert json.loads(process.stderr.read().splitlines()[-1])["events"] == 2
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "arguments",
    [
        ("query", "events.jsonl", "-q", IDS),
        ("query", "events.jsonl", "-q", IDS, "--format", "table"),
        ("check", "-c", "tailwatch.toml"),
        ("generate",),
        ("demo",),
    ],
    ids=" ".join,
)
def test_a_reader_that_leaves_ends_the_command_quietly(examples, arguments):
    reader, writer = os.pipe()
    os.close(reader)
    with started(*arguments, stdout=writer) as process:
        os.close(writer)

        assert (process.wait(PATIENCE_SECONDS), process.stderr.read()) == (141, b"")


def test_on_a_terminal_the_bar_appears_and_ctrl_c_gives_the_cursor_back(examples):
    (examples / "long").write_bytes((examples / "events.jsonl").read_bytes() * 200)
    ours, theirs = pty.openpty()
    os.set_blocking(ours, False)
    screen = bytearray()

    def shows(text):
        with suppress(OSError):
            screen.extend(os.read(ours, 65536))
        return text in screen

    files = ["long"] * 500
    with started("query", *files, "-q", IDS, stdout=theirs, stderr=theirs, TERM="xterm") as process:
        eventually(lambda: shows(b"reading"))
        process.send_signal(signal.SIGINT)
        eventually(lambda: shows(b"0 rejected"))

        assert process.wait(PATIENCE_SECONDS) == 130
    os.close(ours)
    os.close(theirs)
    assert screen.rindex(b"\x1b[?25h") > screen.rindex(b"\x1b[?25l")
