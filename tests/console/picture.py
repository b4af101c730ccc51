"""Make docs/console.png from the demo: python -m tests.console.picture"""

from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import expect

from tests.console.driving import Console, chromium, running_demo

PICTURE = Path(__file__).parents[2] / "docs" / "console.png"


def main():
    with TemporaryDirectory() as folder, running_demo(Path(folder)) as url, chromium() as browser:
        console = Console(browser)
        console.page.goto(url)
        console.press("Events by workspace, every five seconds")
        expect(console.results).to_contain_text("· 9 live")
        console.page.screenshot(path=PICTURE)


if __name__ == "__main__":
    main()
