"""What programs are told is exactly what the row says."""

import asyncio
import json
from datetime import datetime

import pytest
from standardwebhooks import Webhook

from tailwatch.agents.sinks.kinds import webhook
from tailwatch.agents.sinks.kinds.alertmanager import AlertmanagerSink
from tailwatch.agents.sinks.text.wording import without_content
from tailwatch.config.alerts import AlertSettings
from tailwatch.config.sinks import AlertmanagerSinkSettings, WebhookSinkSettings
from tailwatch.pipeline.basics.times import HOUR, MINUTE
from tailwatch.runtime.clock import wall_clock
from tests.sinks.made import outgoing
from tests.sinks.rules import FAILED, failed, rule
from tests.support.processes import eventually
from tests.support.receivers import Alertmanager

ODD = "dba@example.test https://x.test/_a_?b=<1>&c {id}\n" + "long " * 1000


def send(sink, *messages):
    async def once():
        try:
            await sink.send(messages)
        finally:
            await sink.close()

    asyncio.run(once())


def test_alertmanager_a_webhook_and_a_file_get_the_rows_own_text(serve, own, receiver, tmp_path):
    manager = own(Alertmanager(tmp_path))
    sinks = f'[sinks.am]\ntype = "alertmanager"\nurl = "{manager.url}"\nlabels.other = "{{absent}}"\n'
    alert = (
        'alert = { summary = "{id}", description = "{n.`a.b`[0]}", labels = { to = "{id}", no = "{n.x}" } }'
    )
    more = sinks + receiver.webhook("hook") + rule("_down_", FAILED, ["am", "hook", "file"], alert)
    site = serve(more=more, http='public_url = "https://proxy.example.test/tw/"').start()

    site.send(failed("_a@b_", id="_cause_"), failed(ODD[:200], {"a.b": [ODD]}))

    site.until(lambda: len(manager.active()) == len(receiver.requests) == len(site.alerts()) == 2)
    active = {each["labels"]["key"]: each for each in manager.active()}
    labels, annotations = active[ODD[:200]]["labels"], active[ODD[:200]]["annotations"]
    assert (labels["alertname"], labels["to"], {"no", "other"} & set(labels)) == ("_down_", ODD[:200], set())
    assert active["_a@b_"]["annotations"]["event_ids"] == "_cause_"
    assert active["_a@b_"]["generatorURL"].startswith("https://proxy.example.test/tw/console/#/subscription?")
    for told in (annotations, receiver.taken()[1]["alert"], site.alerts()[1]["alert"]):
        assert (told["summary"], told["description"]) == (ODD[:200], ODD)


@pytest.mark.parametrize(
    ("level", "severity"), [("page", "page"), ("", "warning"), (None, "warning"), ("very bad", "warning")]
)
def test_a_severity_from_data_is_one_word(level, severity):
    assert outgoing("enter", {"level": level}, severity="{level}").alert.severity == severity


@pytest.mark.parametrize(
    ("template", "value", "url"),
    [
        ("https://r.test/{a}?q={a}", "x/y z&#", "https://r.test/x%2Fy%20z%26%23?q=x%2Fy%20z%26%23"),
        ("https://{a}.r.test/", "evil.test/", "https://evil.test%2F.r.test/"),
        ("https://r.test:{a}/", "port", None),
        ("https://r.test/{a}", None, None),
    ],
)
def test_a_runbook_stays_a_url(template, value, url):
    AlertSettings(runbook=template)

    assert outgoing("enter", {"a": value}, runbook=template).alert.runbook == url


@pytest.mark.parametrize("alert", [{"runbook": "{url}"}, {"runbook": "x:{a}"}, {"severity": "very {a}"}])
def test_a_template_that_can_give_nothing_valid_is_refused(alert):
    with pytest.raises(ValueError, match="write"):
        AlertSettings(**alert)


def test_a_message_without_its_row_has_none_of_it_in_the_runbook():
    whole = outgoing("leave", {"id": "hidden"}, runbook="https://r.test/{id}")

    assert "hidden" in whole.alert.runbook and "hidden" not in repr(without_content(whole).alert)


def test_a_notice_keeps_what_needs_no_row():
    labels = {"team": "{team}", "rule": "{subscription}", "selector": '{job="db"}', "brace": "a{b"}

    alert = outgoing("notice", None, severity="{a}", runbook="https://r.test/{a}", labels=labels).alert

    assert (alert.severity, alert.runbook) == ("warning", None)
    assert alert.labels == {"rule": "down", "selector": '{job="db"}', "brace": "a{b"}


def test_an_event_is_told_even_if_it_is_late_and_a_notification_fails(own, tmp_path):
    """One second here stands for Alertmanager's default `group_interval` of five minutes."""
    manager = own(Alertmanager(tmp_path, group_interval="1s", group_by="alertname"))
    default = AlertmanagerSinkSettings(type="alertmanager", url=manager.url)
    sink = AlertmanagerSink(default.model_copy(update={"event_lifetime": default.event_lifetime // 300}))
    answers = iter([200, 400])
    manager.notified.answer = lambda _: next(answers, 200)

    send(sink, outgoing("row", {"id": "first"}, identity="first"))
    eventually(manager.notifications)
    send(sink, outgoing("row", {"id": "late"}, identity="late", at=wall_clock() - HOUR))

    def told():
        taken = (json.loads(each.body) for each in manager.notified.requests if each.status == 200)
        return [each for body in taken for each in body["alerts"] if each["labels"]["alert_key"] == "late"]

    assert eventually(told)[0]["status"] == "firing"
    assert default.event_lifetime == 15 * MINUTE


def test_a_signature_is_the_one_of_the_standards_test_vector(receiver, monkeypatch):
    secret = "whsec_" + "MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"
    monkeypatch.setattr(webhook, "cloudevent", lambda *_: b'{"test": 2432232314}')
    monkeypatch.setattr(webhook, "wall_clock", lambda: 1614265330_000)
    sign = Webhook.sign

    def sign_as_1_0(self, identity: str, now: datetime, data):
        return sign(self, identity, now, f"{data}")

    monkeypatch.setattr(Webhook, "sign", sign_as_1_0)
    sink = webhook.WebhookSink(WebhookSinkSettings(type="webhook", url=receiver.url, secret=secret), "/")

    send(sink, outgoing("row", {}, identity="msg_p5jXN8AQM9LWM0D4loKWxJek"))

    assert (
        receiver.requests[0].headers["webhook-signature"] == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="
    )
