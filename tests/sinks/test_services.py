"""Apprise's services: their markup, their limits, and recipients that refuse."""

import asyncio
import json
import re
import time
from urllib.parse import unquote_plus, urlsplit

import pytest
import requests
from apprise import URLBase

from tailwatch.agents.sinks.base import DownError, RefusedForGoodError, SinkError, UnansweredError
from tests.sinks.made import apprise, outgoing
from tests.sinks.rules import FAILED, failed, rule
from tests.support.receivers import MailServer, PagerDuty

URL, ADDRESS = "https://x.test/_a_/b_c?d=1", "dba@example.test"
HOSTILE = "<!channel> <@123> @everyone x@here @**all** <users/all> <at>b</at> [a](http://evil.test) <a b>"
LINK = "https://tailwatch.example.test/console/#/subscription?name=down&key=%22k%22"
SLACK = "slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrI"
DISCORD = f"discord://{'1' * 24}/{'t' * 64}"
TELEGRAM = "tgram://123456789:abcdefg_hijklmnop"
TOKEN = "a" * 32
MARKDOWN = r"(?<!\\)[<\[]"
MENTION = r"(?<!\w)@[\w*]"
CHATS = {
    SLACK: "<",
    f"{SLACK}?format=markdown": "<",
    DISCORD: rf"{MARKDOWN}|@(everyone|here|\d)",
    f"{DISCORD}?format=markdown": rf"{MARKDOWN}|@(everyone|here|\d)|👉",
    f"{TELEGRAM}/100": rf"<(?!/?b>)|{MENTION}",
    f"{TELEGRAM}/100?format=markdown": rf"<(?!/?b>)|{MENTION}",
    "workflows://teams.test:443/abcdef/signature": f"{MARKDOWN}|mentioned",
    f"mmost://chat.test/{TOKEN}": f"{MARKDOWN}|{MENTION}",
    "rocket://aaaa/bbbb@chat.test": f"{MARKDOWN}|{MENTION}",
    "gchat://space/key/token": r"<[\w!@]|\]\(",
    f"zulip://bot@org/{TOKEN}": rf"{MENTION}|\]\(",
}
"""For each, what it would act on."""
PAGERS = [
    "pagerduty://routing@key",
    f"opsgenie://{TOKEN}",
    f"jira://{TOKEN}",
    f"splunk://route@{TOKEN}",
    "pagertree://int_xxxxxxxxxxx",
    f"signl4://{TOKEN}",
    f"goalert://pager.test/{'a' * 8}-aaaa-aaaa-aaaa-{'a' * 12}",
    f"firehydrant://{TOKEN}",
    f"ilert://{TOKEN}",
    f"squadcast://{TOKEN}",
    f"opsimate://{TOKEN}@pager.test",
    f"incidentio://{TOKEN}/{'A' * 26}",
]


@pytest.fixture
def divert(monkeypatch):
    """Has every request of a plugin go to a receiver on loopback, in place of its service."""
    send = requests.adapters.HTTPAdapter.send
    monkeypatch.setattr(URLBase, "throttle", lambda *_, **__: None)

    def to(receiver):
        def diverted(adapter, request, **options):
            request.url = f"http://127.0.0.1:{receiver.port}{request.path_url}"
            return send(adapter, request, **options | {"proxies": {}})

        monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", diverted)
        return receiver

    return to


def send(sink, *messages):
    asyncio.run(sink.send(messages))


def texts(request):
    def within(value):
        if isinstance(value, dict):
            return [text for pair in value.items() for text in within(list(pair))]
        return [text for each in value for text in within(each)] if isinstance(value, list) else [str(value)]

    body = request.body.decode()
    return within(json.loads(body)) if body.startswith("{") else [unquote_plus(body)]


@pytest.mark.parametrize("url", CHATS)
def test_data_mentions_nobody_and_hides_no_link_while_urls_and_addresses_work(url, divert, receiver):
    divert(receiver)

    send(apprise(url), outgoing("enter", {"id": HOSTILE, "see": f"{URL} {ADDRESS}"}))

    text = "\n".join(texts(receiver.requests[-1]))
    assert not re.search(CHATS[url], text)
    assert URL in text and ADDRESS in text and LINK in text.replace("&amp;", "&")


@pytest.mark.parametrize(
    ("url", "limit"), [(DISCORD, 2000), (f"{TELEGRAM}/100", 4096), (f"{SLACK}?blocks=yes", 3000)]
)
def test_a_long_message_is_cut_to_the_services_limit_and_keeps_its_link(url, limit, divert, receiver):
    divert(receiver)

    send(apprise(url), outgoing("enter", {"id": "<*🔥 " * 5000}))

    (request,) = receiver.requests
    longest = max(texts(request), key=len)
    assert limit / 2 < len(longest.encode("utf-16-le")) // 2 <= limit
    assert LINK in longest.replace("&amp;", "&")


def test_pagerduty_gets_a_short_summary_and_the_rest_as_details(divert, own):
    pagerduty = divert(own(PagerDuty().start()))

    send(apprise("pagerduty://routing@key?+site=eu"), outgoing("enter", {"id": f"{ADDRESS} " * 9000}))

    (event,) = pagerduty.incidents.values()
    details = event["payload"]["custom_details"]
    assert event["payload"]["summary"].startswith(f"[FIRING, warning] {ADDRESS}")
    assert details["Description"].startswith(f"id: {ADDRESS}")
    assert (details["site"], event["links"]) == ("eu", [{"href": LINK}])


@pytest.mark.parametrize("url", PAGERS, ids=lambda url: urlsplit(url).scheme)
def test_a_pager_closes_an_alert_by_its_key_after_a_restart(url, divert, receiver):
    divert(receiver).body = b'{"requestId": "1"}'
    firing = outgoing("enter", {"id": "c"})

    for message in (firing, outgoing("leave", {"id": "c"})):
        sink = apprise(url)
        send(sink, message)

    opened, closed = (f"{each.path} {each.body.decode()}" for each in receiver.requests)
    closes = r'(?i)"(resolved?|closed?|recovery)"|/close\?identifierType=alias'
    assert firing.alert.key in opened and not re.search(closes, opened)
    assert firing.alert.key in closed and re.search(closes, closed)
    assert (sink.has_pagers, sink.has_chats) == (True, False)


def test_html_mail_shows_markup_as_text(own):
    server = own(MailServer())

    send(apprise(server.url() + "&format=html"), outgoing("enter", {"id": f"{HOSTILE} {URL} {ADDRESS}"}))

    page = server.mail[0][1].get_body(("html",)).get_content()
    assert "<a" not in page and URL in page and ADDRESS in page


def test_a_bad_address_costs_the_others_nothing_and_is_reported(serve, own):
    server = own(MailServer())
    server.refusals["bad@example.test"] = "550 no such user"
    url = server.url("to=a@example.test,bad@example.test,b@example.test&cc=c@example.test")
    site = serve(more=f'[sinks.mail]\ntype = "apprise"\nurls = "{url}"\n' + rule("down", FAILED, ["mail"]))

    site.start().send(failed("one"), failed("two"))

    site.until_logged("refused for bad@example.test (SMTP 550)", 2)
    for name in "abc":
        assert server.subjects(f"{name}@example.test") == [
            f"[FIRING, warning] down: {n}" for n in ("one", "two")
        ]
    progress = json.dumps(site.api("alice").ok("GET", "/v1/progress"))
    assert "refused for 1 of its recipients: SMTP 550" in progress and "bad@" not in progress


def test_a_mailbox_that_is_busy_is_tried_again_alone(own):
    server = own(MailServer())
    server.refusals = {"busy@example.test": "451 later", "bad@example.test": "553 never"}
    sink = apprise(server.url("to=a@example.test,busy@example.test,bad@example.test&bcc=b@example.test"))
    message = outgoing("row", {"id": "c"})

    for _ in range(2):
        with pytest.raises(UnansweredError, match="SMTP 451"):
            send(sink, message)
    server.refusals.clear()
    send(sink, message)

    assert [len(server.subjects(f"{name}@example.test")) for name in ("a", "b", "busy", "bad")] == [
        1,
        1,
        1,
        0,
    ]


def test_a_mail_that_every_recipient_refuses_is_given_up(own):
    server = own(MailServer())
    server.refusals = dict.fromkeys(("a@example.test", "b@example.test"), "550 no such user")
    sink, message = apprise(server.url("to=a@example.test,b@example.test")), outgoing("row", {"id": "c"})

    with pytest.raises(RefusedForGoodError, match="SMTP 550"):
        send(sink, message)
    server.refusals.clear()
    send(sink, message)  # as `tailwatch parked resend` does

    assert len(server.mail) == 2


def test_each_chat_of_a_service_is_tried_by_itself(divert, receiver):
    statuses = {1: 403, 2: 200, 3: 500}
    divert(receiver).answer = lambda body: statuses[json.loads(body)["chat_id"]]
    sink, message = apprise(f"{TELEGRAM}/1/2/3"), outgoing("row", {"id": "c"})

    with pytest.raises(SinkError, match="HTTP 500"):
        send(sink, message)
    statuses[3] = 200
    send(sink, message)

    assert [json.loads(each.body)["chat_id"] for each in receiver.requests] == [1, 2, 3, 3]
    assert "HTTP 403" in sink.refusal


def test_only_a_request_that_went_out_may_have_arrived(receiver):
    receiver.answer = lambda _: time.sleep(0.5) or 200
    sink = apprise(f"json://127.0.0.1:{receiver.port}", timeout="100ms")

    with pytest.raises(UnansweredError):
        send(sink, outgoing("row", {"id": "c"}))
    receiver.close()
    with pytest.raises(SinkError, match="cannot connect") as failure:
        send(sink, outgoing("row", {"id": "c"}))

    assert type(failure.value) is DownError
