"""The heartbeat and the probes, when a part of the pipeline hangs."""

import json

from tests.monitoring.scraping import IMPATIENT_PROBES, scrape
from tests.support.api import Api
from tests.support.receivers import Alertmanager

# Loaded into each process. A part hangs for as long as a file of its name exists.
HANGING = """
import asyncio, os
from tailwatch.agents.embedded.host import EmbeddedHost
from tailwatch.agents.host.shards.runner import ShardRunner

def hang(kind, method, name_of):
    original = getattr(kind, method)
    async def hanging(self, *arguments):
        while os.path.exists(name_of(self)):
            await asyncio.sleep(0.05)
        return await original(self, *arguments)
    setattr(kind, method, hanging)

hang(EmbeddedHost, "tick", lambda _: "sequencer")
hang(ShardRunner, "take_turn", lambda runner: f"shard-{runner._number}")
hang(ShardRunner, "drain", lambda _: "stopping")
"""


def heartbeat(url, name="pulse"):
    return f'[sinks.{name}]\ntype = "heartbeat"\nurl = "{url}"\nevery = "1s"\n'


def start_with_faults(site):
    (site.folder / "sitecustomize.py").write_text(HANGING)
    return site.start(PYTHONPATH=str(site.folder), **IMPATIENT_PROBES)


def a_duty_to_hang(site):
    """Among workers, one that the sequencer's worker learns of only by asking."""
    owners = site.api("ops").ok("GET", "/v1/status")["owners"]
    if site.command == "serve":
        return "sequencer", 0
    away = [(duty, url) for duty, url in owners.items() if url != owners["sequencer"]]
    return all(owners.values()) and away and (away[0][0], site.urls.index(away[0][1]))


def test_a_hung_duty_stops_the_heartbeat_and_fails_liveness(make_site, receiver, own, tmp_path):
    alertmanager = own(Alertmanager(tmp_path))
    as_alert = heartbeat(alertmanager.url, "alert") + 'format = "alertmanager"\nlabels = { site = "eu" }'
    site = start_with_faults(make_site(more=heartbeat(receiver.url) + as_alert))
    duty, number = site.until(lambda: a_duty_to_hang(site))
    site.until(lambda: len(receiver.requests) >= 2)
    first, second = (json.loads(request.body)["clock"] for request in receiver.requests[:2])
    assert first < second
    ops, probes = site.api("ops"), Api(site.services[number].metrics_url())

    def firing():
        return [alert["labels"] for alert in alertmanager.active()]

    def wait_until_behind(seconds):
        name = "tailwatch_clock_delay_seconds" if duty == "sequencer" else "tailwatch_shard_delay_seconds"
        site.until(lambda: scrape(probes.url)[name] > seconds)

    assert site.until(firing) == [{"alertname": "TailwatchHeartbeat", "severity": "none", "site": "eu"}]
    (site.folder / duty).touch()
    site.until(lambda: duty in probes.request("GET", "/healthz").body["status"])
    assert probes.request("GET", "/healthz").status == 503
    wait_until_behind(4)
    sent = len(receiver.requests)
    wait_until_behind(6)
    site.until(lambda: firing() == [])
    assert len(receiver.requests) == sent
    status = ops.ok("GET", "/v1/status")
    assert not status["flowing"] and "behind" in status["problems"][0]

    (site.folder / duty).unlink()
    site.until(lambda: len(receiver.requests) > sent and probes.request("GET", "/healthz").status == 200)

    (site.folder / "stopping").touch()
    site.services[number].process.terminate()
    site.until(lambda: probes.request("GET", "/readyz")[:2] == (503, {"status": "stopping"}))
    (site.folder / "stopping").unlink()
    assert site.services[number].wait() == 0


def test_a_heartbeat_is_reloaded_and_its_failure_shown(serve, receiver):
    site, receiver.answer = serve().start(), lambda _: 500
    site.configure(heartbeat(f"{receiver.url}/secret"))

    def problems():
        return site.api("ops").ok("GET", "/v1/status")["problems"]

    site.until(lambda: problems() == ["The heartbeat 'pulse' cannot be sent: HTTP 500."])
    site.configure()
    site.until(lambda: not problems())
    assert "secret" not in site.services[0].log


def test_a_heartbeat_whose_request_cannot_be_made_does_not_stop_the_server(serve, receiver):
    two_logins = heartbeat(receiver.url.replace("//", "//me:secret@")) + 'headers.Authorization = "secret"'
    site = serve(more=two_logins).start()

    site.until_logged("the heartbeat 'pulse' cannot be sent: the request cannot be made")

    assert site.services[0].stop() == 0
    assert "secret" not in site.services[0].log
