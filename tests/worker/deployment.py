"""A configuration, its topics, and the workers that run it."""

import json
from uuid import uuid4

from tailwatch.files.dump import dump_line
from tailwatch.pipeline.basics.times import format_time
from tests.support.processes import Service, json_lines, tailwatch

POLICY = """
[workspaces]
prod-eu = "prod"
prod-us = "prod"
[principals.alice]
grants = [{ workspace = "prod" }]
[principals.bob]
grants = [{ workspace = "staging", types = ["host"] }]
[principals.ops]
all = true
"""

IDS = {"ids": ("ops", "from events | project resource.id as id")}
EVERY_SHAPE = {
    "deletes": ("bob", 'from events | where event.operation = "deleted" | project eventId, resource.id'),
    "moves": (
        "ops",
        "from events | where changed(resource.workspace_id) | project eventId, previous.workspace_id",
    ),
    "busy": (
        "alice",
        "from events | window 30s every 10s grace 1s | group by resource.type as type"
        " | summarize count() as n, count_distinct(resource.id) as ids | sort by n desc | limit 2",
    ),
    "largest": (
        "alice",
        "from events | sort by length(resource.data.nodes) desc | limit 3 | project eventId",
    ),
    "short-lived": (
        "ops",
        'from events | match a: event.operation = "created" then b: event.operation = "deleted" within 1m'
        " | project a.eventId, b.eventId",
    ),
    "failed": (
        "alice",
        'from resources | where resource.data.cluster_status = "FAILED" | for 5s | project resource.id',
    ),
    "census": ("bob", "from resources | group by resource.type | summarize count() as n"),
}


def essence(delivery):
    return {key: delivery[key] for key in ("seq", "kind", "key", "row", "rows") if key in delivery}


def by_subscription(deliveries):
    """Each subscription's deliveries in the order of their first arrival. A repeat must be identical."""
    first = {}
    for delivery in deliveries:
        assert first.setdefault(delivery["deliveryId"], delivery) == delivery
    grouped = {}
    for delivery in first.values():
        grouped.setdefault(delivery["subscription"], []).append(essence(delivery))
    return grouped


class Deployment:
    def __init__(self, folder, topics):
        self.folder, self.topics = folder, topics
        self.prefix = f"t{uuid4().hex[:12]}"
        self.source, self.alert_topic = f"{self.prefix}-outbox", f"{self.prefix}.alerts"
        self.config, self.policy = folder / "tailwatch.toml", folder / "policy.toml"
        self.policy.write_text(POLICY)
        self._workers = []

    def configure(self, subscriptions, *, start="earliest", shards=2, brokers=None, kafka="", more=""):
        text = f"""
            policy = "policy.toml"
            shards = {shards}
            [http]
            listen = "127.0.0.1:0"
            [kafka]
            brokers = ["{brokers or self.topics.address}"]
            source_topics = ["{self.source}"]
            prefix = "{self.prefix}"
            session_timeout = "6s"
            {kafka}
            [sinks.alerts]
            type = "kafka"
            topic = "{self.alert_topic}"
            [sinks.file]
            type = "file"
            path = "alerts.jsonl"
            {more}
        """
        for name, (principal, query) in subscriptions.items():
            text += f"""
                [subscriptions.{name}]
                principal = "{principal}"
                query = '''{query}'''
                start = "{start}"
                sinks = ["alerts", "file"]
            """
        self.config.write_text(text)

    def start(self, data_dir="var", **variables):
        log = self.folder / f"worker-{len(self._workers)}.log"
        worker = Service(["worker", "--config", self.config], log, TAILWATCH_DATA_DIR=data_dir, **variables)
        self._workers.append(worker)
        return worker

    def send(self, *records):
        self.topics.send(self.source, records)

    def alerts(self):
        return [json.loads(record.value)["data"] for record in self.topics.read(self.alert_topic)]

    def rows(self, name):
        return [each.get("row") or each for each in by_subscription(self.alerts()).get(name, [])]

    def dead_letters(self):
        return self.topics.read(f"{self.prefix}.dead-letters")

    def backtest(self, until):
        """What `tailwatch query` makes of the source topic, without the windows that it closes early."""
        dump = self.folder / "dump.jsonl"
        records = sorted(self.topics.read(self.source), key=lambda record: (record.partition, record.offset))
        dump.write_bytes(b"".join(map(dump_line, records)))
        done = tailwatch(
            "query",
            dump,
            "--subscriptions",
            self.config,
            "--policy",
            self.policy,
            "--until",
            format_time(until),
        )
        assert done.returncode in (0, 1), done.stderr
        return by_subscription(each for each in json_lines(done.stdout) if not each.get("partial"))

    def close(self):
        for worker in self._workers:
            worker.kill()
