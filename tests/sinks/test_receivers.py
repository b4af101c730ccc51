"""Each kind of sink, as its real receiver sees it."""

import asyncio
import base64
import json
from contextlib import ExitStack

import pytest
from apprise.plugins import pagerduty, slack
from cloudevents.v1.http import from_http
from standardwebhooks import Webhook

from tailwatch.agents.sinks.base import SinkError
from tests.api.conftest import site_maker
from tests.sinks.made import apprise, outgoing
from tests.sinks.rules import FAILED, IDS, failed, ready, rule
from tests.support.receivers import SECRET, Alertmanager, HttpReceiver, MailServer

RUNBOOK = "https://runbooks.example.test/failed"
ALERT = f"""
    alert.severity = "critical"
    alert.summary = "{{id}} has failed"
    alert.labels = {{ team = "platform", n = "{{n}}" }}
    alert.runbook = "{RUNBOOK}"
"""
HOSTILE = "<!channel> @everyone *x* [a](http://evil.test) <b>&lt;\r\nBcc: spy@evil.test"


def test_alertmanager_shows_an_alert_fire_and_resolve(serve, own, tmp_path):
    manager = own(Alertmanager(tmp_path))
    sink = f'[sinks.am]\ntype = "alertmanager"\nurl = "{manager.url}"\nresend = "3s"\nlabels.site = "eu"\n'
    site = serve(more=sink + rule("down", FAILED, ["am"], ALERT) + rule("seen", IDS, ["am"])).start()

    def firing():
        return [each for each in manager.active() if each["labels"]["alertname"] == "down"]

    site.send(failed("c-1", id="cause"))
    (alert,) = site.until(firing)
    key = alert["labels"].pop("alert_key")
    assert (
        alert["generatorURL"] == f"{site.urls[0]}/console/#/subscription?name=down&owner=alice&key=%22c-1%22"
    )
    assert alert["labels"] == {
        "alertname": "down",
        "key": "c-1",
        "principal": "alice",
        "severity": "critical",
        "team": "platform",
        "n": "0",
        "site": "eu",
    }
    assert alert["annotations"] == {
        "summary": "c-1 has failed",
        "description": "id: c-1\nn: 0",
        "runbook_url": RUNBOOK,
        "event_ids": "cause",
    }
    site.until(lambda: {each["labels"]["alertname"] for each in manager.active()} == {"down", "seen"})

    # Its labels stay as it fired, and an Alertmanager that has forgotten it is told again.
    site.send(failed("c-1", n=1))
    site.until(lambda: [each["annotations"]["description"] for each in firing()] == ["id: c-1\nn: 1"])
    site.restart()
    manager.stop()
    manager.start()
    manager.notified.requests.clear()
    (again,) = site.until(firing)
    assert (again["fingerprint"], again["startsAt"]) == (alert["fingerprint"], alert["startsAt"])

    def told():
        return [each["status"] for each in manager.notifications() if each["labels"]["alert_key"] == key]

    site.until(told)
    site.send(ready("c-1"))
    site.until(lambda: told() == ["firing", "resolved"])
    assert firing() == []


def test_a_webhook_is_a_signed_cloudevent(serve, receiver, tmp_path):
    next_secret = "whsec_" + base64.b64encode(b"n" * 32).decode()
    (tmp_path / "next").write_text(f"{next_secret}\r\n")
    sink = receiver.webhook("hook", 'headers.Authorization = "Bearer key"').replace(
        f'"{SECRET}"', f'["{SECRET}", {{ file = "next" }}]'
    )
    site = serve(more=sink + rule("down", FAILED, ["hook"], ALERT)).start()

    site.send(failed("c-1", id="e1"), failed("c-1", 1, id="e2"), ready("c-1", id="e3"))
    site.until(lambda: len(receiver.requests) == 3)

    for request in receiver.requests:
        Webhook(next_secret).verify(request.body, request.headers)
        event = from_http(request.headers, request.body)
        assert (event["id"], event["subject"]) == (request.delivery["deliveryId"], "down")
        assert (request.headers["webhook-id"], request.headers["Authorization"]) == (
            event["id"],
            "Bearer key",
        )
    alerts = [each["alert"] for each in receiver.taken()]
    assert [(each["status"], each["eventIds"]) for each in alerts] == [
        ("firing", ["e1"]),
        ("firing", ["e2"]),
        ("resolved", ["e3"]),
    ]
    assert len({(each["key"], each["since"], each["runbook"]) for each in alerts}) == 1


def test_a_webhook_that_is_too_large_is_sent_without_its_row(serve, receiver):
    receiver.answer = lambda body: 413 if len(body) > 5000 else 200
    site = serve(more=receiver.webhook("hook") + rule("down", FAILED, ["hook"])).start()

    site.send(failed("c-1", "x" * 9000))

    (delivery,) = site.until(receiver.taken)
    assert (delivery["key"], delivery["truncated"], "row" in delivery) == ("c-1", True, False)


@pytest.mark.kafka
def test_one_alerts_changes_are_cloudevents_in_one_partition(request, tmp_path):
    with ExitStack() as stack:
        site = site_maker(request, "worker", tmp_path, stack)()
        topic = f"{site.prefix}.alerts"
        sink = f'[sinks.topic]\ntype = "kafka"\ntopic = "{topic}"\npartitions = 3\n'
        site.configure(sink + rule("down", FAILED, ["topic"], ALERT + 'start = "earliest"'))
        site.start(1).send(failed("a"), failed("b"), ready("a"), ready("b"))
        site.until(lambda: len(site.topics.read(topic)) == 4)
        records = site.topics.read(topic)

    assert len({record.partition for record in records}) == 1
    events = [
        from_http({name: value.decode() for name, value in each.headers}, each.value) for each in records
    ]
    assert [(each.data["key"], each["alertstatus"]) for each in events] == [
        ("a", "firing"),
        ("b", "firing"),
        ("a", "resolved"),
        ("b", "resolved"),
    ]
    assert events[0]["alertkey"] == events[2]["alertkey"] != events[1]["alertkey"]


def test_mail_arrives_and_resource_text_stays_text(serve, own):
    server = own(MailServer())
    url = f"mailto://127.0.0.1:{server.port}?from=tailwatch@example.test&to=oncall@example.test"
    site = serve(
        more=f'[sinks.mail]\ntype = "apprise"\nurls = "{url}"\n' + rule("down", FAILED, ["mail"], ALERT)
    )

    site.start().send(failed(HOSTILE, id="cause"), failed(HOSTILE, 1), ready(HOSTILE))
    site.until(lambda: len(server.mail) == 2)

    (recipients, firing), (_, resolved) = server.mail
    assert (recipients, firing["Bcc"]) == (["oncall@example.test"], None)
    assert firing["Subject"].startswith("[FIRING, critical] <!channel> @everyone")
    assert resolved["Subject"].startswith("[RESOLVED] <!channel>")
    text = firing.get_body(("plain",)).get_content()
    assert RUNBOOK in text and "Events: cause" in text
    assert firing.get_content_type() == "text/plain"
    assert f"Console: {site.urls[0]}/console/#/subscription?name=down&owner=alice&key=" in text


def test_slack_gets_no_mention_or_link_from_data(receiver, monkeypatch):
    monkeypatch.setattr(slack.NotifySlack, "webhook_url", receiver.url)

    asyncio.run(
        apprise("slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrI").send([outgoing("enter", {"id": HOSTILE})])
    )

    (attachment,) = json.loads(receiver.requests[0].body)["attachments"]
    for text in (attachment["title"], attachment["text"]):
        assert "&lt;!channel&gt; @everyone" in text and not set("<>\r") & set(text)


def test_the_end_of_an_alert_closes_its_pagerduty_incident(receiver, monkeypatch):
    monkeypatch.setitem(pagerduty.PAGERDUTY_API_LOOKUP, "us", receiver.url)

    asyncio.run(
        apprise("pagerduty://routing@key").send([outgoing(kind, {"id": "c"}) for kind in ("enter", "leave")])
    )

    first, second = (json.loads(request.body) for request in receiver.requests)
    assert (first["event_action"], second["event_action"]) == ("trigger", "resolve")
    assert first["dedup_key"] == second["dedup_key"]


def test_apprise_honours_retry_after_follows_no_redirect_and_repeats_nothing(receiver, own):
    busy, elsewhere = (
        own(HttpReceiver(lambda _: (429, {"Retry-After": "7"})).start()),
        own(HttpReceiver().start()),
    )
    sink = apprise(f"json://127.0.0.1:{receiver.port}", f"json://127.0.0.1:{busy.port}?redirect=yes")
    message = [outgoing("row", {"id": "c"})]

    with pytest.raises(SinkError, match="HTTP 429") as refusal:
        asyncio.run(sink.send(message))
    busy.answer = lambda _: (307, {"Location": elsewhere.url})
    with pytest.raises(SinkError, match="redirects are not followed"):
        asyncio.run(sink.send(message))
    busy.answer = lambda _: 200
    asyncio.run(sink.send(message))

    assert refusal.value.retry_after == 7
    assert [len(each.requests) for each in (receiver, busy, elsewhere)] == [1, 3, 0]
