"""Source readers work with what a real deployment has: TLS, heartbeats, Avro and many partitions."""

import ssl
from contextlib import closing
from uuid import uuid4

import pytest
from msgspec.structs import replace

from tailwatch.pipeline.decoding.records import PlainRecord
from tailwatch.runtime.clock import wall_clock
from tests.support.api import asking
from tests.support.oidc import Authority
from tests.support.records import change, wrap
from tests.support.registry import Registry
from tests.support.site import KafkaSite, Site
from tests.support.topics import Topics
from tests.upstream.test_declared_sources import ENVELOPE, KEY

pytestmark = [pytest.mark.kafka, pytest.mark.slow]
KESSEL_PARTITIONS, AVRO_PARTITIONS = 200, 6


class BeatingSite(KafkaSite):
    @property
    def heartbeats(self):
        return f"{self.prefix}-heartbeats"

    def start(self):
        """Sends no marker event."""
        return Site.start(self, 2)

    def _host_settings(self):
        return super()._host_settings() + f'heartbeat_topic = "{self.heartbeats}"\n'


@pytest.fixture
def registry():
    with closing(Registry()) as registry:
        yield registry


@pytest.fixture
def site(broker, registry, tmp_path):
    authority, orders = Authority(tmp_path), uuid4().hex
    authority.leaf.private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    options = {
        "http": f'cert_file = "server.pem"\nca_file = "{authority.ca_file}"',
        "tls": ssl.create_default_context(cafile=authority.ca_file),
        "more": f"""
            [sources.orders]
            format = "debezium"
            topic = "{orders}"
            type = "order"
            registry = "{registry.url}"
        """,
    }
    with closing(Topics(broker.address)) as topics, closing(BeatingSite(tmp_path, topics, **options)) as site:
        topics.add_partitions(site.source, KESSEL_PARTITIONS)
        topics.create(site.heartbeats)
        topics.create(orders, AVRO_PARTITIONS)
        site.orders = orders
        yield site


def reader_of(site):
    """What the worker without the sequencer says of Kafka, once it reads both source topics."""
    for report in site.api("ops").ok("GET", "/v1/status")["workers"]:
        duties = [duty["name"] for duty in report["duties"] if duty["stage"] != "elsewhere"]
        if "sequencer" not in duties and len(report["kafka"]["reading"]) == 2:
            return report["kafka"]
    return None


def resource_ids(site):
    asked = asking("from resources | project resource.id as id", page={"size": 1000})
    return {row["id"] for row in site.api("ops").ok("POST", "/v1/query", asked)["rows"]}


def test_another_worker_reads_its_share_of_each_source(site, registry):
    value, key = registry.writer(ENVELOPE), registry.writer(KEY)
    row = value({"before": None, "after": dict.fromkeys(["total", "due", "born"]), "op": "c"})
    hosts = [replace(change(f"host-{n}"), partition=n) for n in range(KESSEL_PARTITIONS)]
    orders = [PlainRecord(row, key({"id": n}), partition=n) for n in range(AVRO_PARTITIONS)]
    expected = {f"host-{n}" for n in range(len(hosts))} | {f"orders:{n}" for n in range(len(orders))}

    def reader_has_read_its_share():
        """On a busy machine the sequencer may give the reader up for a while, so this sends them again."""
        site.topics.send(site.source, hosts)
        site.topics.send(site.orders, orders)
        site.topics.send(site.heartbeats, [PlainRecord(wrap({"ts_ms": wall_clock()}))])
        reader = reader_of(site)
        return reader and reader["recordsRead"] >= sum(map(len, reader["reading"].values()))

    site.start()
    site.until(lambda: reader_of(site))
    site.until(reader_has_read_its_share)

    site.until(lambda: len(resource_ids(site)) >= len(expected))
    assert resource_ids(site) == expected
