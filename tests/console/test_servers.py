"""The console on each host, through a restart, and turned off."""

import re
import signal
from contextlib import closing
from urllib.request import urlopen

import pytest
from playwright.sync_api import expect

from tests.console.driving import unanswered
from tests.support.api import Api
from tests.support.records import change
from tests.support.site import KafkaSite, Site
from tests.support.topics import Topics

NUMBERS = 'from events | where resource.id = "counted" | project resource.data.n as n'


def numbered(*numbers):
    return [change("counted", {"n": n}) for n in numbers]


def test_a_stream_outlasts_a_crash_with_no_row_lost_or_doubled(new_console, own, tmp_path):
    site = own(Site(tmp_path)).start()
    url = site.urls[0]
    site.send(*numbered(1, 2))
    console = new_console().sign_in(url, "alice")
    console.tolerated += ["net::ERR_", "status of 503"]
    console.run(NUMBERS)
    site.send(*numbered(3))
    expect(console.column("Deliveries", 2)).to_have_text(["3", "2", "1"])

    site.close()
    expect(console.state).to_have_text("Reconnecting")
    console.page.context.set_offline(True)  # so that these two are surely missed
    site.start(TAILWATCH_HTTP_LISTEN=url.removeprefix("http://")).send(*numbered(4, 5))
    console.page.context.set_offline(False)
    expect(console.state).to_have_text("Live")
    site.send(*numbered(6))

    expect(console.column("Deliveries", 2)).to_have_text(["6", "5", "4", "3", "2", "1"])
    expect(console.results).to_contain_text(re.compile("2 replayed .* 4 live"))

    site.set_grants(alice='grants = [{ workspace = "staging" }]')
    expect(console.results.get_by_role("alert")).to_contain_text("Your grants")
    console.press("Start afresh")
    site.send(*numbered(7), change("counted", {"n": 8}, workspace="staging"))
    expect(console.column("Deliveries", 2)).to_have_text(["8"])

    console.tolerated.append("status of 401")
    site.set_grants(alice=None)
    expect(console.page.get_by_text("Your token has expired or been withdrawn")).to_be_visible()


def test_only_a_good_token_signs_in_and_signing_out_forgets_it(new_console, site):
    console = new_console()
    page = console.page
    console.tolerated.append("status of 401")
    page.goto(f"{site.urls[0]}/console/#/query")

    page.get_by_label("Token").fill("nobody-token")
    console.press("Sign in")
    expect(page.get_by_role("alert")).to_have_text("This server does not accept that token.")
    page.get_by_label("Token").fill(" Bearer alice-token ")
    console.press("Sign in")
    expect(page.get_by_role("banner")).to_contain_text("alice")
    expect(page.get_by_role("main")).to_be_focused()
    expect(page.get_by_role("navigation")).to_be_in_viewport(ratio=1)
    console.run(NUMBERS)
    console.press("A cluster went from READY to FAILED")
    expect(console.editor).to_have_value(re.compile("READY"))
    with page.expect_event("load"):
        console.press("Sign out")

    expect(page.get_by_label("Token")).to_be_visible()
    stored = page.evaluate("JSON.stringify([sessionStorage, localStorage, document.cookie])")
    assert not re.search("alice-token|counted|READY", stored + page.url)

    def sign_in(principal):
        page.get_by_label("Token").fill(f"{principal}-token")
        console.press("Sign in")
        expect(page.get_by_role("banner")).to_contain_text(principal)

    def lose_the_token():
        refusal = {"error": {"code": "permission_denied", "message": "expired", "retryable": False}}
        page.route("**/v1/explain", lambda route: route.fulfill(status=401, json=refusal), times=1)
        console.editor.fill(NUMBERS)

    sign_in("bob")
    expect(console.editor).to_have_value("")
    page.go_back()
    expect(page).not_to_have_url(re.compile("counted"))
    expect(console.editor).to_have_value("")

    for principal, draft in (("bob", NUMBERS), ("alice", "")):
        lose_the_token()
        sign_in(principal)
        expect(console.editor).to_have_value(draft)


def test_a_frozen_server_is_noticed_within_ten_seconds(new_console, site, mine):
    console = new_console()
    page, process = console.page, site.services[0].process
    site.api("alice").put(mine, NUMBERS, sinks=["file"])
    page.clock.install()
    console.sign_in(f"{site.urls[0]}/console/#/subscription?name={mine}", "alice")
    expect(console.firing).not_to_contain_text("Checking")
    warning = page.get_by_role("alert").filter(has_text="The server is not answering")
    expect(console.state).to_have_text("Live")
    expect(console.rows("Sinks")).to_contain_text(["healthy"])

    def wait(seconds):
        for _ in range(seconds):
            page.clock.run_for(1000)

    process.send_signal(signal.SIGSTOP)
    try:
        wait(9)
        assert warning.is_visible()
        assert not re.search(r"healthy|\blive\b", console.region("Health").inner_text())
        expect(console.state).to_have_text("No answer")
        expect(console.firing).to_have_text(re.compile("unknown|out of date"))
        console.press("Pause alerts…")
        console.press("Pause", console.dialog)
        wait(11)
        assert "did not answer in time" in console.dialog.inner_text()
    finally:
        process.send_signal(signal.SIGCONT)
    console.press("Close")
    wait(3)
    expect(warning).to_be_hidden()
    expect(console.state).to_have_text("Live")
    expect(console.figure("State")).to_contain_text("live")

    with unanswered(page, "**/v1/progress"):
        wait(9)
        expect(console.figure("State")).to_contain_text("unknown")
    page.close()
    site.api("alice").ok("DELETE", f"/v1/subscriptions/{mine}")


@pytest.mark.kafka
def test_a_worker_serves_it_too(new_console, broker, tmp_path):
    with closing(Topics(broker.address)) as topics, closing(KafkaSite(tmp_path, topics)) as site:
        site.start(1)
        console = new_console().sign_in(site.urls[0], "alice")
        console.run(NUMBERS)
        site.send(*numbered(1))
        expect(console.column("Deliveries", 2)).to_have_text(["1"])
        assert site.api(None).ok("GET", "/console/site.json")["demo"] is None

        site.api("alice").put("numbers", NUMBERS, sinks=["file"], start="earliest")
        console.follow("Subscriptions")
        expect(console.rows("Subscriptions")).to_have_text([re.compile("live.*file: healthy")])
        console.page.close()


def test_its_files_need_no_token_and_hold_none(site):
    with urlopen(site.urls[0]) as answer:
        assert answer.url.endswith("/console/")
        assert "default-src 'none'" in answer.headers["Content-Security-Policy"]
    anybody = Api(site.urls[0])
    assert anybody.ok("GET", "/console/site.json")["demo"] is None
    for name in ("missing.js", "../site.py", "%2e%2e/recipes.toml", "api"):
        assert anybody.request("GET", f"/console/{name}").error == (404, "not_found")


def test_it_can_be_turned_off(own, tmp_path):
    site = own(Site(tmp_path, http="console = false")).start()

    for path in ("/", "/console/", "/console/main.js", "/console/site.json"):
        assert site.api("ops").request("GET", path).error == (404, "not_found")
    assert "the console is at" not in site.services[0].log
