"""Make the manual's pictures from the demo: python -m tests.console.picture"""

from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import expect

from tests.console.driving import Console, chromium, running_demo

DOCS = Path(__file__).parents[2] / "docs"


def main():
    with TemporaryDirectory() as folder, running_demo(Path(folder)) as url, chromium() as browser:
        console = Console(browser)
        console.page.goto(f"{url}#/query")
        console.press("Events by workspace, every five seconds")
        expect(console.results).to_contain_text("· 9 live")
        console.page.screenshot(path=DOCS / "console.png")
        console.page.goto(f"{url}#/why?name=checkout-down&owner=sre&id=checkout-1")
        expect(console.region("Timers")).to_be_visible()
        console.page.screenshot(path=DOCS / "why.png")


if __name__ == "__main__":
    main()
