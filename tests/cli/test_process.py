"""What only a real process shows: pipes, signals and a terminal."""

import json
import os
import signal
import subprocess
from contextlib import closing, contextmanager

import pytest

from tailwatch.files.dump import dump_line
from tests.cli.terminal import Terminal
from tests.support.processes import PATIENCE_SECONDS, TAILWATCH, environment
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
    command = [TAILWATCH, "query", *["long"] * 500, "-q", IDS]
    with closing(Terminal(command, examples, environment(TERM="xterm"))) as terminal:
        terminal.until(lambda screen: "reading" in screen)
        terminal.type("\x03")

        assert terminal.wait() == 130 and "0 rejected" in terminal.screen
        assert terminal.raw.rindex(b"\x1b[?25h") > terminal.raw.rindex(b"\x1b[?25l")
