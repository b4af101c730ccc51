"""A new format is written only once every worker can read it."""

import re
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from tables.formats import FORMAT
from tests.support.api import Api
from tests.support.records import change
from tests.support.topics import Topics
from tests.worker.deployment import Deployment

pytestmark = pytest.mark.kafka
SETTLE_SECONDS = 2


@pytest.fixture
def deployment(broker, tmp_path):
    with closing(Topics(broker.address)) as topics, closing(Deployment(tmp_path, topics)) as made:
        topics.create(made.source)
        yield made


def test_workers_are_replaced_one_by_one_and_the_format_follows_the_last(deployment, tmp_path, monkeypatch):
    next_release = tmp_path / "next-release"
    next_release.write_text(
        f'#!/bin/sh\nexec "{sys.executable}" "{Path(__file__).with_name("next_release.py")}" "$@"\n'
    )
    next_release.chmod(0o755)
    subscriptions = {"ids": ("ops", "from events | project resource.id as id")}
    deployment.configure(subscriptions, shards=1, more=f'[upgrade]\nsettle = "{SETTLE_SECONDS}s"')
    sent = []

    def upgraded(data_dir):
        with monkeypatch.context() as newer:
            newer.setattr("tests.support.processes.TAILWATCH", str(next_release))
            return deployment.start(data_dir)

    def carry_on(worker):
        sent.append({"id": f"h{len(sent)}"})
        deployment.send(change(sent[-1]["id"]))
        worker.until(lambda: deployment.rows("ids") == sent)

    def last_marks():
        topics = (deployment.topics.read(f"{deployment.prefix}.{name}") for name in ("log", "deliveries"))
        return {records[-1].value[0] for records in topics}

    first, second, last = (deployment.start(name) for name in "abc")
    carry_on(last)
    assert (first.stop(), second.stop()) == (0, 0)
    carry_on(last)
    first, second = upgraded("a"), upgraded("b")
    # With two duties and three workers, the old one may have none. It must count all the same.
    for worker in (first, second):
        worker.until(
            Api(worker.until(lambda w=worker: re.search(r"listening on ([^\s\"]+)", w.log))[1]).is_ready
        )
    time.sleep(3 * SETTLE_SECONDS)
    carry_on(last)
    assert last_marks() == {FORMAT}

    assert last.stop() == 0
    first.until(lambda: any(f"now has format {FORMAT + 1}" in each.log for each in (first, second)))
    first.until(lambda: carry_on(first) or last_marks() == {FORMAT + 1})

    straggler = deployment.start("c")
    assert straggler.wait() == 3 and "run a newer Tailwatch" in straggler.log
    assert (first.stop(), second.stop()) == (0, 0)
    carry_on(upgraded("c"))
