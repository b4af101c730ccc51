import json
import subprocess

from tailwatch.monitoring.catalogue import CATALOGUE
from tailwatch.pipeline.decoding.records import PlainRecord
from tests.monitoring.scraping import exposition, scrape
from tests.security.test_kessel import started
from tests.support.api import Api, free_port
from tests.support.kessel import KesselServer
from tests.support.processes import json_lines, tailwatch
from tests.support.programs import program
from tests.support.records import change

SETTINGS = """
[metrics]
listen = "127.0.0.1:0"
[limits]
state_entries = 3
[sinks.pulse]
type = "heartbeat"
url = "{url}"
[subscriptions.ids]
principal = "alice"
query = "from events | project resource.id"
start = "earliest"
sinks = ["file"]
"""
GREEDY = """
[subscriptions.greedy]
principal = "alice"
query = "from events | window 1d | group by resource.id | summarize count() as n"
start = "earliest"
"""


def status(*urls, format="json", token="ops-token"):
    flags = [flag for url in urls for flag in ("--url", url)]
    return tailwatch("status", *flags, "--format", format, TAILWATCH_TOKEN=token)


def test_they_tell_what_happened(make_site, receiver):
    settings = SETTINGS.format(url=receiver.url)
    site = make_site(more=settings).start()
    ports = [service.metrics_url() for service in site.services]
    ops = site.api("ops")
    site.until(lambda: ops.ok("GET", "/v1/status")["well"])
    before = scrape(*ports)
    twice = change("h0")
    site.send(twice, twice, *(change(f"h{number}") for number in range(1, 8)), PlainRecord(b"{}"))

    site.until(lambda: scrape(*ports)["tailwatch_deliveries_total:row"] == 8)
    with ops.subscribe("from events") as stream:
        stream.replay()
        after = scrape(*ports)
    outcomes = [f"tailwatch_records_total:{name}" for name in ("event", "duplicate", "rejected")]
    marker = site.command == "worker"
    assert [after[key] - before[key] for key in outcomes] == [8 + marker, 1, 1]
    assert after["tailwatch_open_streams"] == after["tailwatch_subscriptions"] == 1
    assert 0 < after["tailwatch_memory_used_bytes"] < after["tailwatch_memory_budget_bytes"]
    assert after["tailwatch_disk_used_bytes"] > 0
    site.until(lambda: scrape(*ports)["tailwatch_duty_owned"] == 3)

    of_kafka = {"kafka_silence_seconds", "source_lag_records", "replica_lag_records", "replica_delay_seconds"}
    of_kafka |= {"source_partitions", "source_records_read_total", "readers_unusable"}
    missing = {metric.short_name for metric in CATALOGUE if metric.name not in after}
    of_heartbeats = {"connector_delay_seconds"}  # tests/upstream has those
    assert missing == of_heartbeats | (set() if site.command == "worker" else of_kafka)
    for url in site.urls:
        text = exposition(url, "ops-token")
        done = subprocess.run(
            [program("promtool"), "check", "metrics"], input=text, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        assert "alice" not in text and '"ids"' not in text

    _only_operators_may_look(site, ports[0])
    well = status(f"http://127.0.0.1:{free_port()}", site.urls[-1])
    seen = json.loads(well.stdout)
    assert (well.returncode, seen["problems"]) == (0, [])
    assert {worker["url"] for worker in seen["workers"]} == set(site.urls) >= set(seen["owners"].values())
    assert any("rejected records (1)" in warning for warning in seen["warnings"])

    site.configure(settings + GREEDY)
    site.until(lambda: not ops.ok("GET", "/v1/status")["well"])
    site.policy.write_text("[principals")
    site.until(lambda: scrape(*ports)["tailwatch_reload_failed:policy"] == len(ports))
    unwell = status(site.urls[0], format="table")
    assert unwell.returncode == 1
    for words in ("Unwell.", "'greedy' of 'alice' has stopped", "keeps its old policy", "shard-1", "pulse"):
        assert words in unwell.stdout.decode()
    site.set_grants()
    site.until(lambda: scrape(*ports)["tailwatch_reload_failed"] == 0)
    assert all(json_lines(service.raw_log) for service in site.services)


def _only_operators_may_look(site, port):
    for path in ("/metrics", "/v1/status"):
        assert site.api("alice").request("GET", path).error == (403, "permission_denied")
        assert site.api(None).request("GET", path).status == 401
    assert site.api("ops").request("GET", "/peer/report").status == 403
    assert [Api(port).request("GET", path).status for path in ("/v1/status", "/peer/report")] == [404, 404]
    for _ in range(5):
        exposition(site.urls[0], "ops-token")
    for number in range(len(site.urls)):
        site.api("ops", number).query("from resources")  # its record is durable only after those before it
    scrapes = [each for each in site.audit() if (each["operation"], each["status"]) == ("metrics", 200)]
    assert sum(each["actor"] == "ops" for each in scrapes) == len(site.urls)


def test_a_lapse_of_the_authorizer_shows(serve):
    with KesselServer() as kessel:
        kessel.grant("alice", "prod")
        site = started(serve, kessel)
        ops = site.api("ops")
        site.until(lambda: ops.ok("GET", "/v1/status")["well"])
        kessel.stop()
        site.until(lambda: "no grants from Kessel" in str(ops.ok("GET", "/v1/status")["problems"]))
        assert "\ntailwatch_authorizer_lapsed_principals 1.0\n" in exposition(site.urls[0], "ops-token")


def test_status_tells_a_refusal_from_no_answer(serve):
    site = serve().start()
    assert status(site.urls[0], token="alice-token").returncode == 2
    assert site.services[0].stop() == 0
    assert status(site.urls[0]).returncode == 3
