"""Avro, reference files and dead letters of declared sources, on both hosts."""

import json
from contextlib import closing
from datetime import date
from decimal import Decimal
from uuid import uuid4

import pytest

from tailwatch.client import Client
from tailwatch.client.errors import ApiError
from tailwatch.files.dump import dump_line
from tailwatch.pipeline.decoding.records import PlainRecord
from tailwatch.runtime.clock import wall_clock
from tests.support.api import asking
from tests.support.records import change
from tests.support.registry import Registry
from tests.support.site import KafkaSite, Site
from tests.support.topics import Topics

COLUMNS = {
    "total": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
    "due": {"type": "int", "connect.name": "io.debezium.time.Date"},
    "born": {"type": "int", "logicalType": "date"},
}
ROW = {
    "type": "record",
    "name": "Value",
    "fields": [{"name": n, "type": ["null", t]} for n, t in COLUMNS.items()],
}
FIELDS = {"before": ["null", ROW], "after": ["null", "Value"], "op": "string"}
ENVELOPE = {
    "type": "record",
    "name": "shop.Envelope",
    "fields": [{"name": n, "type": t} for n, t in FIELDS.items()],
}
KEY = {"type": "record", "name": "shop.Key", "fields": [{"name": "id", "type": "int"}]}
PLAIN = {"total": 19.9, "due": "1970-01-02", "born": "2026-05-14"}


def sources(topic, registry):
    return f"""
        [sources]
        orders = {{ format = "debezium", topic = "{topic}", type = "order", registry = "{registry.url}" }}
        logs = {{ format = "json", topic = "{topic}-logs", type = "line", id = "{{name}}" }}
        teams = {{ format = "file", path = "teams.yaml", type = "team", id = "{{id}}" }}
    """


def orders(registry, topic):
    """A row, and a record whose schema the registry does not have."""
    row = {"total": Decimal("19.90"), "due": 1, "born": date(2026, 5, 14)}
    value, key = (
        registry.writer(ENVELOPE)({"before": None, "after": row, "op": "c"}),
        registry.writer(KEY)({"id": 1}),
    )
    return [PlainRecord(each, key, (), wall_clock(), topic) for each in (value, (999_999).to_bytes(5))]


def view(site):
    asked = asking("from resources | project resource.id as id, resource.data as data")
    return {
        row["id"]: row["data"]
        for row in site.api("ops").request("POST", "/v1/query", asked).body.get("rows", ())
    }


def problems(site):
    return " ".join(site.api("ops").ok("GET", "/v1/status")["problems"])


@pytest.fixture
def registry(tmp_path):
    (tmp_path / "teams.yaml").write_text("- id: a\n")
    with closing(Registry()) as registry:
        yield registry


def test_serve_takes_each_kind_of_source(registry, tmp_path):
    with closing(Site(tmp_path, more=sources("o", registry))) as site:
        client = Client(site.start().urls[0], "ops-token")
        assert view(site) == {"teams:a": {"id": "a"}}
        (tmp_path / "teams.yaml").write_text("- [")
        site.until(lambda: "the source teams keeps its old resources" in problems(site))
        (tmp_path / "teams.yaml").write_text("- id: b\n")
        site.until(lambda: view(site).keys() == {"teams:b"})

        dump = b"".join(map(dump_line, orders(registry, "o")))
        registry.is_away = True
        with pytest.raises(ApiError, match="its registry answers with the status 503"):
            client.append(dump)
        registry.is_away = False
        assert "is not in the registry" in client.append(dump).rejections[0].cause
        assert view(site)["orders:1"] == PLAIN and not problems(site)
        assert client.append([{"op": "t"}], source="orders").events == 1

        assert client.append([{"nam": "x", "ts": 1, "payload": {}}], source="logs").rejected == 1
        site.configure(sources("o", registry).replace("{name}", "{nam}"))
        ops = site.restart().api("ops")
        for verdict in ("event", "duplicate"):
            assert verdict in json.dumps(ops.ok("POST", "/v1/dead-letters/replay", {"ids": [1]}))
        assert view(site).keys() == {"teams:b", "logs:x"}


@pytest.mark.kafka
@pytest.mark.slow
def test_a_worker_goes_on_while_one_source_waits_for_its_registry(registry, broker, tmp_path):
    topic = uuid4().hex
    with (
        closing(Topics(broker.address)) as topics,
        closing(KafkaSite(tmp_path, topics, more=sources(topic, registry))) as site,
    ):
        topics.create(topic)
        topics.send(topic, orders(registry, topic))
        registry.is_away = True
        site.start(1).send(change("cluster", time=wall_clock()))
        site.until(lambda: "its registry" in problems(site) and f"{topic}-logs is missing" in problems(site))
        assert view(site).keys() == {"cluster", "teams:a"} and not topics.read(f"{site.prefix}.dead-letters")

        registry.is_away = False
        site.until(lambda: view(site).get("orders:1") == PLAIN)
        assert len(site.until(lambda: topics.read(f"{site.prefix}.dead-letters"))) == 1
