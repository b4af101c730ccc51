"""Workers join, die and leave under traffic, and each takeover finds a warm store."""

import re
import threading
from contextlib import contextmanager
from itertools import count

import pytest

from tailwatch.pipeline.shards.shard import shard_of
from tailwatch.runtime.clock import wall_clock
from tests.support.records import change, delete
from tests.worker.deployment import by_subscription

pytestmark = pytest.mark.kafka

HOSTS = 1500
SHARDS = 3
RANKED = "from resources | project resource.id | sort by resource.data.score desc | limit 3"
# One on each shard. A ranking keeps a state entry for every host.
RANKINGS = list({shard_of(name, SHARDS): name for name in (f"best-{n}" for n in range(20))}.values())
SUBSCRIPTIONS = {"ids": ("ops", "from events | project resource.id as id")} | dict.fromkeys(
    RANKINGS, ("ops", RANKED)
)


@contextmanager
def traffic(deployment):
    """Each host leads for a moment. The old leaders go too, so the rankings need their stored rows."""
    stop = threading.Event()

    def send():
        for number in count():
            deployment.send(
                change(f"passing-{number}", {"score": HOSTS + number}),
                delete(f"passing-{number}"),
                delete(f"host-{number}"),
            )
            if stop.wait(0.4):
                return

    sender = threading.Thread(target=send)
    sender.start()
    try:
        yield
    finally:
        stop.set()
        sender.join()


def takeovers(worker):
    """How many records each shard's last takeover read."""
    return {name: int(read) for name, read in re.findall(r"took (\S+) over, and read (\d+)", worker.log)}


def until_every_shard_delivers(deployment, worker):
    before = {name: len(deployment.rows(name)) for name in RANKINGS}
    worker.until(lambda: all(len(deployment.rows(name)) > had + 3 for name, had in before.items()))


def test_workers_join_die_and_leave_under_traffic(deployment):
    deployment.topics.create(deployment.source)
    deployment.configure(SUBSCRIPTIONS, shards=SHARDS)
    first, second = deployment.start("first"), deployment.start("second")
    for worker in (first, second):
        worker.until_logged("running shard-")
    deployment.send(*(change(f"host-{number}", {"score": -number}) for number in range(HOSTS)))

    with traffic(deployment):
        for worker in (first, second):
            worker.until_logged("standing by for")
        until_every_shard_delivers(deployment, first)
        first.kill()
        until_every_shard_delivers(deployment, second)
        assert len(takeovers(second)) == SHARDS and max(takeovers(second).values()) < HOSTS / 2

        third = deployment.start("third")
        third.until_logged("running shard-")
        assert second.stop() == 0
        until_every_shard_delivers(deployment, third)
        assert len(takeovers(third)) == SHARDS and max(takeovers(third).values()) < HOSTS / 2

    expected = deployment.backtest(until=wall_clock())
    total = sum(map(len, expected.values()))
    third.until(lambda: len({alert["deliveryId"] for alert in deployment.alerts()}) >= total)
    assert by_subscription(deployment.alerts()) == expected
    changes = deployment.topics.read(f"{deployment.prefix}.state-changelog")
    assert all(sum(each.partition == shard for each in changes) > HOSTS for shard in range(SHARDS))
