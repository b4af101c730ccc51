"""The demo: its console, which needs no token, and the incident that docs/guides/incident.md follows."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.tools.demo.handout import hand_out
from tests.console.driving import PHONE, Console, running_demo, unanswered
from tests.docs.pages import blocks_in
from tests.docs.shell import USUAL_ADDRESS, Shell
from tests.docs.test_commands import scripts_in
from tests.language.running import ROOT
from tests.support.api import Api, free_port
from tests.support.processes import TAILWATCH, environment

GUIDE = ROOT / "docs/guides/incident.md"
START, *STEPS = scripts_in(GUIDE)
WORKSPACES = """from resources | where resource.workspace_id in ["prod", "prod-eu", "staging"]
| group by resource.workspace_id as workspace | summarize count() as n | sort by workspace | limit 5"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("demo")


@pytest.fixture(scope="module")
def url(folder):
    """The demo is started as the guide says."""
    address = f"127.0.0.1:{free_port()}"
    flags = shlex.split(START[1].replace(USUAL_ADDRESS, address).removeprefix("tailwatch demo"))
    with running_demo(folder, flags=flags) as url:
        assert url == f"http://{address}/console/"
        yield url


@pytest.fixture(scope="module")
def tab(browser, url):
    console = Console(browser)
    console.page.goto(f"{url}#/query")
    yield console
    console.page.close()


@pytest.fixture
def console(tab):
    yield tab
    tab.check_for_trouble()


def test_the_same_query_gives_each_principal_its_own_answer(console):
    switch = console.page.get_by_role("radiogroup", name="View as")
    console.run(WORKSPACES, replay="nothing")

    expect(console.column("Ranking", 2)).to_have_text(["prod", "prod-eu"])
    with unanswered(console.page, "**/v1/**"):
        switch.get_by_text("bob").click()
        expect(console.page.get_by_role("banner")).to_contain_text("sees staging")
        expect(console.page.get_by_role("main")).to_have_text("Loading…")
    expect(console.column("Ranking", 2)).to_have_text(["staging"])
    console.page.keyboard.press("ArrowRight")
    expect(console.column("Ranking", 2)).to_have_text(["prod", "prod-eu", "staging"])
    expect(console.page.get_by_role("banner")).to_contain_text("sees everything")
    switch.get_by_text("alice").click()
    expect(console.column("Ranking", 2)).to_have_text(["prod", "prod-eu"])


def test_every_stop_of_the_tour_has_something_to_show(console):
    stops = console.page.get_by_role("group", name="Tour of the demo").get_by_role("button")
    expect(stops).to_have_count(6)

    for stop in stops.all():
        with console.page.expect_request("**/v1/subscribe"):
            stop.click()
        expect(console.results).to_contain_text(re.compile(r"[1-9][\d,]* (replayed up|times in)"))

    console.rows("Deliveries").get_by_role("button", name="Details").first.click()
    expect(console.dialog).to_contain_text("claude --resume")
    console.press("Close")
    console.follow("Subscriptions")
    expect(console.rows("Parked deliveries").first).to_contain_text("pager")
    console.follow("Query")


@pytest.mark.parametrize(
    "group", ["Related resources", "Ages, thresholds and baselines", "Lists, working hours and missing steps"]
)
def test_the_fleet_has_rows_for_the_recipes_that_need_links(console, group):
    recipes = console.page.get_by_role("group", name=group).get_by_role("button")
    expect(recipes.first).to_be_visible()

    for recipe in recipes.all():
        with console.page.expect_request("**/v1/subscribe"):
            recipe.click()
        expect(console.results).to_contain_text(re.compile(r"[1-9][\d,]* replayed up"))


def test_a_recipe_says_what_it_finds_and_shows_names_whatever_ran_before(console):
    console.press("The workspaces with the most hosts")
    expect(console.page.get_by_role("combobox", name="Replay")).to_have_value("now")

    for title, about, table in (
        ("A cluster went from READY to FAILED", "first seen FAILED", "Deliveries"),
        ("A cluster has been OFFLINE for ten minutes, and when that ends", "without a break", "Changes"),
    ):
        console.press(title)
        expect(console.region("Editor")).to_contain_text(about)
        expect(console.rows(table).get_by_role("link").first).to_be_visible()
        expect(console.results).not_to_contain_text(re.compile(r"[\da-f]{8}-[\da-f]{4}-"))


def test_a_link_opened_in_a_new_tab_shows_its_query_and_not_the_tour(console, new_console):
    console.run(WORKSPACES, replay="nothing")
    other = new_console()
    other.page.set_viewport_size(PHONE)

    other.page.goto(console.page.url)

    expect(other.editor).to_have_value(WORKSPACES)
    expect(other.rows("Ranking").last).to_be_in_viewport()


def test_the_guide_goes_from_the_page_to_its_cause_in_the_console(new_console, url, folder):
    console, log = new_console(), (folder / "demo.log").read_text()
    page = console.page
    title, link = next(each.body for each in blocks_in(GUIDE) if each.body.startswith("PAGE")).splitlines()
    link = link.replace(f"http://{USUAL_ADDRESS}/console/", url)
    changes, before = re.findall(r"--query '([^']*)'", GUIDE.read_text())
    assert f"{title}\n{link}\n" in log

    page.goto(link)
    expect(console.figure("Status")).to_have_text("firing")
    expect(page.get_by_label("Act as")).to_have_value("sre")
    console.follow("Alerts")
    page.get_by_label("Owner").select_option("sre")
    expect(console.alerts).to_have_count(1)
    expect(console.firing).to_have_class("firing danger")

    console.follow("Why: checkout-1 is down: etcd is down")
    expect(console.rows("Timers")).to_contain_text(["elapsed"])
    expect(console.rows("Fates")).to_contain_text(["on-callsent"])
    console.follow("Just before")
    expect(console.region("Verdict")).to_contain_text("pendingcheckout-1")
    console.follow("Explain the present")
    expect(console.region("Verdict")).to_contain_text("firingcheckout-1")
    page.get_by_label("Resource").fill("checkout-2")
    console.press("Explain")
    expect(console.region("Conditions")).to_contain_text('resource.data.cluster_status is "OFFLINE"')

    console.follow("What changed")
    expect(console.region("History")).to_contain_text("data.kube_version 1.30.6 → 1.31.4")
    console.follow("Query")
    console.run(changes, replay="24 hours")
    expect(console.column("Deliveries", 4)).to_have_text(["FAILED", "OFFLINE", "READY", "READY"])
    console.editor.fill(before)
    page.get_by_label("As of").fill("1d")
    console.press("Run once")
    expect(console.rows("Rows")).to_have_text([f"checkout-{n}1.30.6READY" for n in (1, 2, 3)])

    console.follow("Alerts")
    console.press("Pause: checkout-1 is down: etcd is down")
    page.get_by_label("For", exact=True).select_option(label="2 hours")
    page.get_by_label("Comment").fill("By the console")
    console.press("Pause", console.dialog)
    expect(console.alerts.filter(has_text="checkout-down")).to_contain_text("paused until")
    console.follow("See its pauses")
    console.rows("Pauses").filter(has_text="By the console").get_by_role("button").click()
    expect(page.get_by_text("By the console")).to_be_hidden()

    console.press("Open in the editor")
    console.editor.fill(console.editor.input_value().replace('= "FAILED"', '!= "READY"'))
    console.press("Save…")
    page.get_by_label("Name", exact=True).fill("checkout-not-ready")
    expect(page.get_by_role("list", name="Would fire")).to_contain_text(re.compile("checkout-1.*checkout-2"))


def test_the_guide_goes_from_the_page_to_its_cause_with_the_commands(url, folder):
    variables = environment(HOME=str(folder))
    variables["PATH"] = f"{Path(TAILWATCH).parent}:{variables['PATH']}"

    with Shell(folder, variables, url.split("/")[2], folder / "state") as shell:
        for place, script, expected in STEPS:
            screen = shell.run(script)
            assert shell.shows(screen, expected), f"{place}\n{screen}"


def test_its_files_never_replace_those_of_a_user(tmp_path):
    (tmp_path / "tailwatch.toml").write_text("mine")

    with pytest.raises(TailwatchError, match="new or empty folder"):
        hand_out(tmp_path, {"alice": "token"})
    for token in ("first", "second"):
        hand_out(tmp_path / "new", {"alice": token})

    assert (tmp_path / "tailwatch.toml").read_text() == "mine"
    written = tmp_path / "new/alice.token"
    assert (written.read_text(), written.stat().st_mode & 0o077) == ("second\n", 0)


def test_an_address_that_cannot_be_listened_on_is_refused_by_the_name_of_the_flag():
    ended = subprocess.run(
        [TAILWATCH, "demo", "--listen", "8470"], capture_output=True, text=True, check=False
    )

    assert ended.returncode and "--listen takes HOST:PORT" in ended.stderr


@pytest.mark.parametrize(
    ("headers", "is_told"),
    [
        ({"Sec-Fetch-Site": "same-origin"}, True),
        ({"Host": "localhost:9000"}, True),
        ({"Host": "[::1]:9000"}, True),
        ({"Host": "rebound.example:9000", "Sec-Fetch-Site": "same-origin"}, False),
        ({"Host": "127.0.0.1.rebound.example"}, False),
        ({"Sec-Fetch-Site": "cross-site"}, False),
        ({"Sec-Fetch-Site": "same-site"}, False),
    ],
    ids=str,
)
def test_only_its_own_pages_are_told_the_tokens(url, headers, is_told):
    answer = Api(url).request(
        "GET", "/console/site.json", headers=headers | {"Origin": "http://other.example"}
    )

    assert (answer.body["demo"] is not None) == is_told
    assert "Access-Control-Allow-Origin" not in answer.headers
    assert answer.headers["Cross-Origin-Resource-Policy"] == "same-origin"
    assert Api(url).request("GET", "/v1/capabilities", headers=headers).status == 401
