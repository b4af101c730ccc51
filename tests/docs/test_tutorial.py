"""Follow the tutorial from top to bottom, in a fresh clone.

A ```text block is what the ```sh block before it prints. A word after `sh` says how the reader runs it:
`until-ctrl-c`, `repeated` until it prints that, or in the `second-terminal`, whose later lines are
```text second-terminal.
"""

from itertools import zip_longest

from tests.docs.pages import blocks_in
from tests.docs.shell import Shell, interrupt
from tests.language.running import ROOT
from tests.packaging import outside
from tests.support.api import free_port
from tests.support.processes import eventually


def test_the_tutorial_works(tmp_path):
    blocks = [each for each in blocks_in(ROOT / "docs/guides/tutorial.md") if each.language != "answer"]
    clone, address = outside.repository(tmp_path / "clone"), f"127.0.0.1:{free_port()}"
    variables = outside.variables(tmp_path) | {"TAILWATCH_HTTP_LISTEN": address}

    with Shell(clone, variables, address, tmp_path / "state") as shell:

        def until_shown(terminal, expected):
            terminal.until(lambda screen: shell.shows(screen, expected))

        def repeat(script, expected):
            def look():
                terminal = shell.start(script)
                return terminal.wait() == 0 and shell.shows(terminal.screen, expected)

            eventually(look, lambda: shell.run(script))

        for block, after in zip_longest(blocks, blocks[1:]):
            script = block.body.replace("~/", f"{tmp_path}/")
            expected = after.body if after and (after.language, after.flags) == ("text", "") else ""
            match block.language, block.flags:
                case "sh", "":
                    screen = shell.run(script)
                    assert shell.shows(screen, expected), f"{block.place}\n{screen}"
                case "sh", "until-ctrl-c":
                    until_shown(terminal := shell.start(script), expected)
                    interrupt(terminal)
                case "sh", "repeated":
                    repeat(script, expected)
                case "sh", "second-terminal":
                    until_shown(server := shell.start(script), expected)
                case "text", "second-terminal":
                    until_shown(server, block.body)
                case other:
                    assert other == ("text", ""), f"{block.place} is not run"
        interrupt(server)
        log = server.screen

    alerts = (tmp_path / "my-alerts/alerts.jsonl").read_text()
    assert "us-1" not in alerts and '"status":"resolved"' in alerts.splitlines()[1]
    assert "WARNING" not in log and "INFO stopped" in log
