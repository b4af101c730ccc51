"""Receivers that fail: retries, parking, and sending again."""

import asyncio
import threading
import time
from email.utils import formatdate
from itertools import pairwise

import pytest
import trustme

from tailwatch.agents.sinks.base import SinkError
from tailwatch.agents.sinks.kinds.endpoint import Endpoint, failure_of
from tailwatch.agents.sinks.retries import Retries
from tailwatch.config.endpoints import EndpointSettings
from tailwatch.runtime.clock import wall_clock
from tests.monitoring.scraping import exposition
from tests.sinks.rules import FAILED, IDS, failed, ready, rule
from tests.support.processes import json_lines, tailwatch
from tests.support.receivers import HttpReceiver

EARLIEST = 'start = "earliest"'
QUICK = 'max_backoff = "100ms"\n'


def ids(deliveries):
    return [each["row"]["id"] for each in deliveries]


def test_receivers_that_are_down_slow_or_busy_get_everything_across_a_crash_and_delay_no_other(
    make_site, own
):
    mended = threading.Event()
    receivers = {
        "down": own(HttpReceiver()),
        "slow": own(HttpReceiver(lambda _: 200 if mended.is_set() else mended.wait() and 504).start()),
        "busy": own(HttpReceiver(lambda _: 200 if mended.is_set() else (429, {"Retry-After": "1"})).start()),
        "well": own(HttpReceiver().start()),
    }
    sinks = "".join(each.webhook(name, QUICK + 'timeout = "3s"') for name, each in receivers.items())
    site = make_site(more=sinks + rule("hosts", IDS, list(receivers), EARLIEST)).start(1)
    names = [f"h{number}" for number in range(20)]

    site.send(*map(failed, names[:10]))
    site.until(lambda: ids(receivers["well"].taken()) == names[:10] and receivers["busy"].requests)
    site.services[0].kill()
    site.start(1).send(*map(failed, names[10:]))
    site.until(lambda: ids(receivers["well"].taken()) == names)
    site.until_logged("no answer within 3 s")
    assert [receivers[name].taken() for name in ("down", "slow", "busy")] == [[], [], []]

    receivers["down"].start()
    mended.set()
    site.until(lambda: all(ids(each.taken()) == names for each in receivers.values()))


def test_retry_after_binds_every_shard_and_outlasts_a_restart(serve, receiver):
    """Alertmanager 2286 and 2121: retries stormed a receiver that was down."""
    receiver.answer = lambda _: 200 if receiver.requests else (429, {"Retry-After": "6"})
    rules = "".join(rule(name, IDS, ["hook"]) for name in "abcde")
    site = serve(more=receiver.webhook("hook", QUICK) + rules).start()

    site.send(failed("h"))
    site.until_logged("HTTP 429")
    site.restart()
    site.until(lambda: len(receiver.taken()) == 5)

    refused, following, *_ = receiver.requests
    assert following.at >= refused.at + 6


def test_pauses_double_up_to_a_limit_with_jitter():
    def pauses():
        retries, before = Retries(8000), wall_clock()
        failings = [retries.failed("down", 0) for _ in range(8)]
        return [each.not_before - before for each in failings], wall_clock() - before

    runs = [pauses() for _ in range(50)]

    for run, spent in runs:
        for pause, most in zip(run, (500, 1000, 2000, 4000, 8000, 8000, 8000, 8000), strict=True):
            assert most / 2 <= pause <= most + spent
    assert len({run[-1] // 100 for run, _ in runs}) > 10


def test_retry_after_is_seconds_or_a_date():
    assert 50 < failure_of(503, formatdate(time.time() + 100, usegmt=True)).retry_after <= 100
    assert [failure_of(429, text).retry_after for text in ("3", "-3", "soon", "nan", None)] == [3, 0, 0, 0, 0]


def test_a_redirect_is_not_followed(serve, receiver, own):
    elsewhere = own(HttpReceiver().start())
    receiver.answer = lambda _: (307, {"Location": elsewhere.url})
    site = serve(more=receiver.webhook("hook", QUICK) + rule("hosts", IDS, ["hook"])).start()

    site.send(failed("h"))
    site.until_logged("redirects are not followed", 2)

    assert elsewhere.requests == [] and receiver.url not in site.services[0].log


def test_what_finally_fails_is_parked_listed_and_sent_again(make_site, receiver):
    receiver.answer = lambda _: 500
    rules = "".join(rule(name, IDS, ["hook"], EARLIEST) for name in ("a", "d"))  # one on each shard
    site = make_site(more=receiver.webhook("hook", QUICK + 'retry_for = "500ms"') + rules).start()

    def parked(principal="alice"):
        return site.api(principal).request("GET", "/v1/parked").body

    def command(*words, principal="alice"):
        done = tailwatch("parked", *words, "--url", site.urls[-1], "--token", f"{principal}-token")
        assert done.returncode == 0, done.stderr
        return done.stdout

    site.send(failed("x"), failed("y"), ready("y"))
    site.until(lambda: parked().get("total") == 6)
    site.restart()
    listed = json_lines(command("list", "--subscription", "a"))
    assert [(each["seq"], each["summary"], each["cause"]) for each in listed] == [
        (seq, "a", "HTTP 500") for seq in (1, 2, 3)
    ]
    assert parked("bob") == {"total": 0, "parked": []}
    assert command("resend", principal="bob") == b"0 messages sent\n"
    assert command("discard", "--subscription", "d", principal="ops") == b"3 messages discarded\n"

    receiver.answer = lambda _: 200
    assert command("resend") == b"3 messages sent\n"
    site.until(lambda: ids(receiver.taken()) == ["x", "y", "y"])
    assert parked()["total"] == 0


@pytest.mark.parametrize("status", [400, 500])
def test_a_delivery_that_is_never_taken_is_parked_while_others_pass(serve, receiver, status):
    receiver.answer = lambda body: status if b"poison" in body and b'"subject":"a"' in body else 200
    rules = "".join(rule(name, IDS, ["hook"]) for name in "abd")
    site = serve(more=receiver.webhook("hook", QUICK + 'retry_for = "1s"') + rules).start()

    site.send(failed("poison"))
    deadline = time.monotonic() + 60
    while not site.api("alice").ok("GET", "/v1/parked")["total"]:  # successes must not put the end off
        assert time.monotonic() < deadline
        site.send(failed("other", kind="host"))
        time.sleep(0.1)

    first = site.api("alice").ok("GET", "/v1/parked")["parked"][0]
    assert (first["subscription"], first["seq"], first["cause"]) == ("a", 1, f"HTTP {status}")
    site.send(failed("last"))
    site.until(lambda: ids(receiver.taken()).count("last") == 3)
    for name in "bd":
        numbers = [each["seq"] for each in receiver.taken() if each["subscription"] == name]
        assert numbers[0] == 1 and all(after == before + 1 for before, after in pairwise(numbers))


def test_what_is_parked_does_not_outlast_a_revocation(serve, receiver):
    receiver.answer = lambda _: 400
    site = serve(
        more=receiver.webhook("hook") + rule("hosts", IDS, ["hook"], 'alert.summary = "{id}"')
    ).start()
    site.send(failed("hidden", workspace="prod"), failed("kept", workspace="prod-eu"))
    site.until(lambda: site.api("alice").ok("GET", "/v1/parked")["total"] == 2)

    receiver.answer = lambda _: 200
    site.set_grants(alice='grants = [{ workspace = "prod-eu" }]')
    site.until_logged("reloaded the policy")
    listed = site.api("alice").ok("GET", "/v1/parked")["parked"]
    site.api("alice").ok("POST", "/v1/parked/resend", {})
    site.until(receiver.taken)

    assert [each["summary"] for each in listed] == [None, "kept"]
    assert ids(receiver.taken()) == ["kept"]


def test_a_paused_sink_keeps_its_deliveries(serve, receiver):
    hosts = rule("hosts", IDS, ["hook", "file"])
    site = serve(more=receiver.webhook("hook", "paused = true") + hosts).start()
    site.send(failed("a"), failed("b"))
    site.until(lambda: len(site.alerts()) == 2)
    assert receiver.requests == []

    site.configure(receiver.webhook("hook") + hosts)

    site.until(lambda: ids(receiver.taken()) == ["a", "b"])


def test_the_metrics_show_a_sinks_trouble(serve, receiver):
    receiver.answer = lambda body: 400 if b'"key":"a"' in body else 503
    site = serve(more=receiver.webhook("hook", QUICK) + rule("down", FAILED, ["hook"])).start()

    def metric(name):
        lines = exposition(site.urls[0], "ops-token").splitlines()
        return next(
            float(line.split()[1]) for line in lines if line.startswith(f'tailwatch_sink_{name}{{sink="hook"')
        )

    site.send(*map(failed, "abc"))
    site.until(lambda: metric("failures_total") >= 3)
    assert [metric(name) for name in ("backlog_deliveries", "parked_deliveries", "sent_total")] == [2, 1, 0]
    assert metric("delay_seconds") > 0 and metric("failing_seconds") > 0

    receiver.answer = lambda _: 200
    site.until(lambda: metric("sent_total") == 3)
    assert [metric(name) for name in ("backlog_deliveries", "failing_seconds", "firing_alerts")] == [0, 0, 3]
    assert metric("parked_deliveries") == 0


def test_a_ca_file_that_has_gone_is_named_as_the_cause(tmp_path, receiver):
    ca_file = tmp_path / "ca.pem"
    trustme.CA().cert_pem.write_to_path(ca_file)
    endpoint = Endpoint(EndpointSettings(url=receiver.url, ca_file=ca_file))
    ca_file.unlink()

    with pytest.raises(SinkError, match=r"^ca_file cannot be loaded$"):
        asyncio.run(endpoint.post(b"", {}))
