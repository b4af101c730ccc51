"""`tailwatch subscribe`."""

import json
import os
import pty
import signal
import subprocess

import pytest

from tests.api.test_subscribe import IDS, numbered
from tests.client.test_failures import answer, event, fault, row, stream
from tests.support.processes import TAILWATCH, environment, json_lines, tailwatch


@pytest.fixture
def subscribe(site):
    def run(*flags, **variables):
        variables = {"TAILWATCH_TOKEN": "alice-token"} | variables
        return tailwatch("subscribe", "--url", site.urls[0], "--no-follow", *flags, **variables)

    return run


def numbers(run):
    assert (run.returncode, run.stderr) == (0, b"")
    return [each["row"]["n"] for each in json_lines(run.stdout)]


def start(site, mine, *flags, **options):
    command = [TAILWATCH, "subscribe", "--url", site.urls[0], "-q", IDS, "--param", f"test={mine}", *flags]
    return subprocess.Popen(command, env=environment(TAILWATCH_TOKEN="alice-token", TERM="xterm"), **options)


def test_it_tails_until_a_signal_and_the_next_run_goes_on(site, subscribe, mine, tmp_path):
    place = tmp_path / "cursor"
    site.send(*numbered(mine, 1))
    with start(site, mine, "--cursor-file", place, stdout=subprocess.PIPE) as process:
        try:
            first = json.loads(process.stdout.readline())
            site.send(*numbered(mine, 2))
            assert json.loads(process.stdout.readline())["row"] == {"n": 2}
        finally:
            process.terminate()
    assert process.returncode == 143
    site.send(*numbered(mine, 3))
    flags = ["-q", IDS, "--param", f"test={mine}", "--cursor-file", place]
    assert numbers(subscribe(*flags)) == [3]
    assert numbers(subscribe(*flags, "--cursor", first["cursor"])) == [2, 3]
    assert list(tmp_path.iterdir()) == [place]


def test_a_terminal_gets_a_table(site, mine):
    site.send(*numbered(mine, 41))
    screen, terminal = pty.openpty()
    with start(site, mine, stdout=terminal, stderr=terminal) as process, os.fdopen(screen, "rb", 0) as shown:
        os.close(terminal)
        try:
            text = b""
            while b"caught up" not in text:
                text += shown.read(1000)
        finally:
            process.send_signal(signal.SIGINT)
            process.wait()
    assert process.returncode == 130 and b"seq" in text and b"41" in text and b"deliveryId" not in text


def test_a_reader_that_leaves(site, mine, tmp_path):
    site.send(*numbered(mine, 1))
    with start(
        site, mine, "--cursor-file", tmp_path / "c", stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.close()
        assert (process.wait(), process.stderr.read()) == (141, b"")


def test_secrets_from_files_and_variables(site, subscribe, mine, tmp_path):
    site.send(*numbered(mine, 1, 2, 3))
    for name, text in {"token": "ops-token", "secret": mine}.items():
        (tmp_path / name).write_text(f"{text}\n")
    query = IDS.replace(" | project", " and resource.data.n != $a and resource.data.n != $b | project")
    secrets = [
        "--secret-param-file",
        f"test={tmp_path}/secret",
        "--secret-param-env",
        "a=A",
        "--secret-param",
        "b=3",
    ]
    run = subscribe("-q", query, "--token-file", tmp_path / "token", *secrets, A="1")
    assert numbers(run) == [2] and json_lines(run.stdout)[0]["globalSeq"]


def test_a_durable_subscription_keeps_its_start_sinks_and_alert(site, subscribe, mine):
    site.send(*numbered(mine, 1))
    alert = {"severity": "critical", "throttle": {"messages": 5, "per": "1m"}}
    made = site.api("alice").put(mine, IDS, parameters={"test": mine}, sinks=["file"], alert=alert).body
    assert made["alert"]["severity"] == "critical"
    site.send(*numbered(mine, 2))
    query = ["-q", IDS, "--param", f"test={mine}"]
    assert numbers(subscribe("--name", mine, *query)) == numbers(subscribe("--name", mine)) == [2]
    assert site.api("alice").ok("GET", f"/v1/subscriptions/{mine}") == made
    assert numbers(subscribe("--name", "new", *query)) == [1, 2]


def test_a_faulty_query_is_reported_as_query_does(subscribe):
    flags = ["-q", 'from events # é\n| where resorce.id = "a"']
    mine, theirs = subscribe(*flags), tailwatch("query", "-", *flags)
    assert (mine.returncode, mine.stderr) == (theirs.returncode, theirs.stderr)


@pytest.mark.parametrize(
    ("flags", "code"),
    [
        (["-q", "from events", "--token", "wrong"], "permission_denied"),
        (["-q", "from events", "--token", ""], "invalid_parameter"),
        (["-q", "from events", "--cursor", "x"], "cursor_mismatch"),
        (["-q", "from events", "--cursor-file", "missing/cursor"], "invalid_parameter"),
        (["-q", "from events", "--ca-file", "missing"], "invalid_parameter"),
        (["--name", "missing"], "not_found"),
    ],
)
def test_refusals(subscribe, flags, code):
    run = subscribe(*flags)
    assert (run.returncode, run.stdout) == (2, b"")
    assert json.loads(run.stderr.splitlines()[-1])["error"]["code"] == code


def test_a_stream_that_fails_keeps_what_came_before(site, scripted, tmp_path):
    server = scripted(
        answer(200, site.api("alice").ok("GET", "/v1/capabilities")),
        stream(row(1) + event("error", fault("cursor_expired", cursor="fresh"))),
    )
    run = tailwatch(
        "subscribe", "--url", server.url, "--token", "t", "--name", "s", "--cursor-file", tmp_path / "c"
    )
    assert (run.returncode, len(json_lines(run.stdout)), (tmp_path / "c").read_text()) == (3, 1, "c1\n")
    assert json.loads(run.stderr.splitlines()[-1])["error"]["cursor"] == "fresh"
