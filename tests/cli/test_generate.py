import gzip
import re
import socket
from collections import Counter
from contextlib import closing
from pathlib import Path
from uuid import uuid4

import pytest

from tests.support.processes import json_lines
from tests.support.topics import Topics

FIXED = ("generate", "--events", 200, "--seed", 1, "--start", "2026-05-14T09:00:00Z")


def test_a_file_has_what_stdout_has_and_query_reads_it(run, examples):
    printed = run(*FIXED, "--partitions", 3).out
    assert run(*FIXED, "--partitions", 3, "-o", "dump.gz").status == 0

    assert gzip.decompress((examples / "dump.gz").read_bytes()).decode() == printed
    assert {record["partition"] for record in json_lines(printed)} == {0, 1, 2}
    counts = run("query", "dump.gz", "-q", "from events").last
    assert (counts["records"], counts["events"] + counts["duplicates"]) == (200, 200)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--rate", "0"], "--rate must be a finite number above 0"),
        (["--rate", "1e-300"], "past the year 9999"),
        (["--start", "9999-12-31T23:59:59Z"], "past the year 9999"),
        (["--start", "1960-01-01T00:00:00Z"], "--start must be in 1970 or later"),
        (["--topic", "a b"], "--topic: a topic's name"),
        (["--brokers", "nowhere"], '"host:port"'),
        (["-o", "absent/dump"], "cannot write absent/dump"),
        (["-o", "dump", "--config", "tailwatch.toml"], "at most one of"),
    ],
)
def test_bad_flags_are_refused(run, flags, words):
    outcome = run(*FIXED, *flags)

    assert (outcome.status, outcome.out) == (2, "")
    assert words in outcome.last["error"]["message"]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a full device")
def test_a_full_disk_fails_the_run(run):
    outcome = run(*FIXED, "-o", "/dev/full")

    assert (outcome.status, outcome.last["error"]["code"]) == (3, "resource_limit")


def test_an_absent_broker_is_named(run):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{not_listening.getsockname()[1]}"
        outcome = run(*FIXED, "--brokers", address)

    assert outcome.status == 2 and address in outcome.last["error"]["message"]


@pytest.mark.kafka
def test_a_topic_gets_what_stdout_gets(run, broker):
    topic = f"generated-{uuid4().hex}"

    outcome = run(*FIXED, "--brokers", broker.address, "--topic", topic, "--partitions", 2)

    assert (outcome.status, outcome.err) == (0, f"wrote 200 records to {topic}\n")
    with closing(Topics(broker.address)) as topics:
        sent = Counter((each.partition, each.timestamp, each.value.decode()) for each in topics.read(topic))
    printed = json_lines(run(*FIXED, "--partitions", 2).out)
    assert sent == Counter((each["partition"], each["ts"], each["payload"]) for each in printed)


def test_the_demo_tells_each_principal_of_its_own_workspaces(run):
    outcome = run("demo", "--events", 1000)

    alerts = re.findall(r"(?m)^(alice|bob) .*workspace=(\S+)", outcome.out)
    assert set(alerts) == {("alice", "prod"), ("alice", "prod-eu"), ("alice", "prod-us"), ("bob", "staging")}
    assert outcome.status == 0 and outcome.out.splitlines()[-1].startswith("1,000 records, ")
    assert max(map(len, outcome.out.splitlines())) <= 80
