"""Nothing is lost or altered when a worker dies."""

import shutil
import signal
from itertools import islice

import pytest
from aiokafka import AIOKafkaProducer

from tailwatch.pipeline.basics.times import HOUR
from tailwatch.runtime.clock import wall_clock
from tailwatch.tools.traffic.generator import Traffic
from tests.support.processes import json_lines
from tests.support.records import change
from tests.worker.deployment import EVERY_SHAPE, IDS, by_subscription

pytestmark = pytest.mark.kafka


def test_kill_9_and_a_lost_disk_in_mid_stream_lose_nothing(deployment):
    """The backlog is long enough that each worker dies while it is still catching up."""
    deployment.topics.create(deployment.source, partitions=3)
    deployment.send(*islice(Traffic(11, start=wall_clock() - 2 * HOUR, partitions=3), 60_000))
    deployment.configure(EVERY_SHAPE)
    expected = deployment.backtest(until=wall_clock())
    total = sum(map(len, expected.values()))

    for loses_disk in (False, True):
        before = len(deployment.topics.read(deployment.alert_topic))
        worker = deployment.start()
        worker.until(lambda before=before: len(deployment.topics.read(deployment.alert_topic)) > before + 300)
        worker.kill()
        assert loses_disk or len({alert["deliveryId"] for alert in deployment.alerts()}) < total
        if loses_disk:
            shutil.rmtree(deployment.folder / "var")

    worker = deployment.start()
    worker.until(lambda: len({alert["deliveryId"] for alert in deployment.alerts()}) >= total)
    assert worker.stop() == 0
    assert by_subscription(deployment.alerts()) == expected
    assert by_subscription(json_lines((deployment.folder / "alerts.jsonl").read_text())) == expected


def test_duplicates_are_known_after_the_disk_is_lost(deployment):
    repeated = change("a", id="same")
    deployment.topics.create(deployment.source)
    deployment.send(repeated)
    deployment.configure(IDS)
    worker = deployment.start()
    worker.until(lambda: deployment.rows("ids"))
    assert worker.stop() == 0

    deployment.send(repeated, change("b"))
    worker = deployment.start(data_dir="empty")
    worker.until(lambda: len(deployment.rows("ids")) >= 2)
    assert deployment.rows("ids") == [{"id": "a"}, {"id": "b"}]


def test_a_half_written_batch_is_never_read(deployment):
    deployment.topics.create(deployment.source)
    deployment.send(change("a", {"x": 1}))
    deployment.configure(
        {"ids": ("ops", "from events | project globalSeq, previous.data.x as was")}, shards=1
    )
    worker = deployment.start()
    worker.until(lambda: deployment.rows("ids"))
    assert worker.stop() == 0

    async def die_before_committing(role, names):
        """As an owner does that is killed between its writes and its commit. No reader could take these."""
        producer = AIOKafkaProducer(
            bootstrap_servers=deployment.topics.address, transactional_id=f"{deployment.prefix}.{role}"
        )
        await producer.start()
        await producer.begin_transaction()
        for name in names:
            await producer.send_and_wait(f"{deployment.prefix}.{name}", b"\x01\x03{half", b"kh", partition=0)
        await producer.stop()

    deployment.topics.run(die_before_committing("sequencer", ["log", "resources-changelog"]))
    deployment.topics.run(die_before_committing("shard-0", ["deliveries", "state-changelog"]))
    for count, data_dir in ((2, "var"), (3, "empty")):
        deployment.send(change("a", {"x": count}))
        worker = deployment.start(data_dir)
        worker.until(lambda count=count: len(deployment.rows("ids")) == count)
        assert worker.stop() == 0
    assert [row["was"] for row in deployment.rows("ids")] == [None, 1, 2]


def test_a_paused_worker_is_replaced_and_then_fenced_off(deployment):
    deployment.topics.create(deployment.source)
    deployment.configure(IDS, shards=1)
    first = deployment.start("first")
    deployment.send(change("0"))
    first.until(lambda: deployment.rows("ids"))

    first.signal(signal.SIGSTOP)
    second = deployment.start("second")
    deployment.send(change("1"))
    second.until(lambda: len(deployment.rows("ids")) == 2)
    first.signal(signal.SIGCONT)
    deployment.send(change("2"))
    second.until(lambda: len(deployment.rows("ids")) == 3)

    assert second.stop() == 0
    deployment.send(change("3"))
    first.until(lambda: len(deployment.rows("ids")) == 4)
    assert first.stop() == 0
    alerts = by_subscription(deployment.alerts())["ids"]
    assert [(alert["seq"], alert["row"]["id"]) for alert in alerts] == [(n + 1, str(n)) for n in range(4)]
