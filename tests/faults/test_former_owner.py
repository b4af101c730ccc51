"""A worker that has lost a shard without knowing it must not page."""

import signal
from contextlib import ExitStack, closing

import pytest

from tests.faults.launched import Launched
from tests.support.processes import eventually
from tests.support.records import change

pytestmark = [pytest.mark.kafka, pytest.mark.slow]

FAILED = "from resources | where resource.data.failed = true | project resource.id"


def test_a_thawed_worker_does_not_fire_an_alert_that_its_successor_has_resolved(deployment):
    deployment.topics.create(deployment.source)
    deployment.configure({"failed": ("ops", FAILED)}, shards=1)
    deployment.config.write_text(deployment.config.read_text().replace('"6s"', '"2s"'))

    def kinds():
        return [each["kind"] for each in deployment.alerts() if each["key"] == "db"]

    with ExitStack() as stack:
        old, new = (
            stack.enter_context(closing(Launched(name, "worker", deployment.config))) for name in "ab"
        )
        old.start()
        deployment.send(change("first", {"failed": True}))
        assert old.logs("running shard-0", since=0)
        eventually(deployment.alerts)
        old.order(freeze_at="shard: when it has new deliveries")
        deployment.send(change("db", {"failed": True}))
        eventually(lambda: old.is_frozen)

        new.start()
        deployment.send(change("db", {"failed": False}))
        eventually(lambda: kinds() == ["enter", "leave"])
        old.send_signal(signal.SIGCONT)
        assert old.logs("shard-0: another worker has taken over", since=0)
        assert kinds() == ["enter", "leave"]
