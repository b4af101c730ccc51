"""The fixtures end with the package, since the event loop that Playwright runs would break other tests."""

from contextlib import closing

import pytest
from playwright.sync_api import expect

from tailwatch.pipeline.basics.times import DAY, HOUR, MINUTE
from tailwatch.runtime.clock import wall_clock
from tests.api.conftest import mine  # noqa: F401
from tests.api.past import SiteWithPast
from tests.console.driving import DESKTOP, Console, chromium
from tests.support.insight_site import RIGHTS
from tests.support.receivers import HttpReceiver
from tests.support.records import change

OUTAGES = (
    ("too-old", 9 * DAY, HOUR),
    ("eu-1", 5 * DAY, HOUR),
    ("too-short", 3 * DAY, 4 * MINUTE),
    ("eu-2", 2 * DAY, 20 * MINUTE),
    ("eu-1", 5 * HOUR, 11 * MINUTE),
)
"""A cluster, how long ago it failed, and for how long."""
ON_CALL = {
    "carol": 'grants = [{ workspace = "lab" }]\n'
    'insights = { read = ["heat"], write = ["heat"], review = ["heat"] }',
    "db": 'grants = [{ workspace = "depot" }]\nmembers = ["carol"]',
}
ON_CALL_SINKS = """
[sinks.desk]
type = "file"
path = "desk.jsonl"
principals = ["carol", "db"]

[sinks.notes]
type = "insight"
namespace = "heat"
kind = "hot"
statement = "{host} is hot"
subject_type = "host"
subject_id = "{host}"
principals = ["carol"]
"""


class ConsoleSite(SiteWithPast):
    def send_window(self, resource, *states):
        """Events that are dated far ahead count at the log's clock: in one window, and never late."""
        records = [change(resource, data, time=wall_clock() + HOUR) for data in states]
        self.send(*records)
        return records


@pytest.fixture(scope="package")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="package")
def hook():
    with closing(HttpReceiver().start()) as receiver:
        yield receiver


@pytest.fixture(scope="package")
def site(tmp_path_factory, hook):
    """Shared, so a test keeps to resources and names of its own."""
    now = wall_clock()
    past = [
        change(name, {"cluster_status": status, "nodes": 3}, kind="k8s_cluster", time=now - ago + after)
        for name, ago, length in OUTAGES
        for status, after in (("FAILED", 0), ("READY", length))
    ]
    more = hook.webhook("hook", 'max_backoff = "500ms"') + '[resume]\ncodex = "codex"\n' + ON_CALL_SINKS
    with closing(ConsoleSite(tmp_path_factory.mktemp("site"), past, more=more)) as site:
        site.set_grants(**RIGHTS, **ON_CALL)
        site.start().until(lambda: len(site.api("ops").query("from events")["rows"]) == len(past))
        yield site
        assert "Traceback" not in site.services[0].log


@pytest.fixture
def new_console(browser):
    consoles = []

    def new_console():
        consoles.append(Console(browser))
        return consoles[-1]

    yield new_console
    for console in consoles:
        console.page.close()
    for console in consoles:
        console.check_for_trouble()


@pytest.fixture(scope="package")
def alices_tab(browser, site):
    """Shared, since a new tab takes longer than most tests."""
    return Console(browser).sign_in(site.urls[0], "alice")


@pytest.fixture
def console(alices_tab, site):
    alices_tab.page.set_viewport_size(DESKTOP)
    alices_tab.page.goto(f"{site.urls[0]}/console/#/query?q=")
    expect(alices_tab.page).to_have_url(f"{site.urls[0]}/console/#/query")
    yield alices_tab
    alices_tab.check_for_trouble()


@pytest.fixture
def answer_with(hook):
    """Sets the status that the sink `hook` gets."""

    def answer_with(status):
        hook.answer = lambda _: status

    yield answer_with
    answer_with(200)
