"""The console as a person uses it: by the roles and names of what is on the screen."""

import re
import subprocess
from contextlib import contextmanager
from urllib.parse import urlsplit

from playwright.sync_api import expect, sync_playwright

from tests.support.processes import PATIENCE_SECONDS, TAILWATCH, environment, eventually
from tests.support.programs import program

DESKTOP = {"width": 1360, "height": 878}
PHONE = {"width": 360, "height": 740}
_HALF_WRITTEN = r"status of 400 .*/(v1/explain|diff)(\?.*)?$"


@contextmanager
def chromium():
    expect.set_options(timeout=PATIENCE_SECONDS * 1000)
    path = program("chromium", "chromium-browser")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])


@contextmanager
def running_demo(folder, command=TAILWATCH, flags=()):
    """Gives the address that it prints."""
    log, variables = folder / "demo.log", environment(TMPDIR=str(folder), PYTHONPATH="")
    with log.open("wb") as output:
        demo = subprocess.Popen(
            [command, "demo", *flags], cwd=folder, env=variables, stdout=output, stderr=output
        )
    try:
        yield eventually(lambda: re.search(r"The console is at (\S+)\n", log.read_text()), log.read_text)[1]
    finally:
        demo.kill()
        demo.wait()
    assert "Traceback" not in log.read_text()


@contextmanager
def unanswered(page, pattern):
    """Holds back the page's requests to these addresses, and lets them go at the end."""
    held = []
    page.route(pattern, lambda route: held.append(route))
    try:
        yield held
    finally:
        page.unroute(pattern)


class Console:
    def __init__(self, browser):
        self.page = page = browser.new_page(viewport=DESKTOP, reduced_motion="reduce")
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        self.editor = page.get_by_role("textbox", name="Query")
        self.results = page.get_by_role("tabpanel")
        self.state = page.locator(".stream-state")
        self.dialog = page.get_by_role("dialog")
        self.verdict = page.locator(".verdict")
        self.firing = page.get_by_role("banner").locator(".firing")
        self.alerts = self.region("Alerts").get_by_role("listitem")
        self.tolerated = []
        """Patterns of the errors that a test expects. Chromium logs each refused request as one."""
        self._origins, self._errors = set(), []
        page.on("request", lambda request: self._origins.add(urlsplit(request.url)[:2]))
        page.on("pageerror", lambda error: self._errors.append(error.stack))
        page.on("console", lambda line: self._errors.append(f"{line.text} {line.location['url']}"))

    def check_for_trouble(self):
        """Since the last check, no page has raised an error or asked anything of another origin."""
        errors, tolerated = self._errors, "|".join([_HALF_WRITTEN, *self.tolerated])
        self._errors, self.tolerated = [], []
        assert [each for each in errors if not re.search(tolerated, each)] == []
        assert len(self._origins) == 1

    def sign_in(self, url, principal):
        """It opens the query page, unless the address names another."""
        self.page.goto(url if "#" in url else f"{url}/console/#/query")
        self.page.get_by_label("Token").fill(f"{principal}-token")
        self.page.keyboard.press("Enter")
        expect(self.page.get_by_role("button", name="Sign out")).to_be_visible()
        return self

    def press(self, name, within=None):
        (within or self.page).get_by_role("button", name=name, exact=True).click()

    def follow(self, name):
        self.page.get_by_role("link", name=name, exact=True).first.click()

    def region(self, name):
        return self.page.get_by_role("region", name=name, exact=True)

    def run(self, query, replay="all history"):
        self.page.get_by_role("combobox", name="Replay").select_option(label=replay)
        self.editor.fill(query)
        self.press("Run")
        expect(self.page.get_by_text("The query has been edited")).to_be_hidden()
        expect(self.state).to_have_text("Live")

    def rows(self, table):
        return self.page.get_by_role("table", name=table, exact=True).locator("tbody tr")

    def column(self, table, number):
        """Its cells, from 1, without the lines that go across."""
        return self.rows(table).locator(f"td:nth-child({number}):not([colspan])")

    def figure(self, name):
        return self.page.locator(f'dt:text-is("{name}") + dd:visible')

    def tab_to(self, target, key="Tab"):
        expect(target).to_be_visible()
        for _ in range(40):
            if target.evaluate("element => element === document.activeElement"):
                return
            self.page.keyboard.press(key)
        raise AssertionError(f"{key} never reaches {target}")

    def overflow(self):
        return self.page.evaluate(
            """() => Math.max(...[document.documentElement, ...document.querySelectorAll("dialog")]
                .map((each) => each.scrollWidth - each.clientWidth))"""
        )
