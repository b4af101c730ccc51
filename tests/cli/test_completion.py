"""Press Tab in each real shell."""

import os
import re
import shlex
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from tests.cli.terminal import Terminal
from tests.support.processes import TAILWATCH, environment
from tests.support.programs import program

# What is typed, and what its last word becomes.
CASES = {
    "dead-": "dead-letters",
    "insights conf": "confirm",
    "query events.jsonl -q 'from events | limit 1' --state-l": "--state-limit",
    "status --url http://127.0.0.1:8470 --format ta": "table",
    "query events.js": "events.jsonl",
    "check --config poli": "policy.toml",
}


@pytest.fixture
def variables(examples):
    path = f"{Path(TAILWATCH).parent}:{os.environ['PATH']}"
    home = {name: str(examples) for name in ("HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME")}
    return environment(PATH=path, TERM="xterm", **home)


@pytest.mark.parametrize(
    ("shell", "flags", "setup"),
    [
        ("bash", "--norc", "source ./script"),
        ("zsh", "-f", "autoload compinit; compinit -u -D; source ./script"),
    ],
)
def test_tab_completes(run, examples, variables, shell, flags, setup):
    (examples / "script").write_text(run("completion", shell).out)
    with closing(Terminal([program(shell), flags], examples, variables)) as terminal:
        terminal.type(f"PS1='ready''> '; set -o emacs; {setup}\n")
        for count, (typed, word) in enumerate(CASES.items(), 1):
            # Until the prompt is up, the terminal would take the editing keys for itself.
            terminal.until(lambda screen: screen.endswith("ready> "))
            terminal.type(f"tailwatch {typed}\t\x01printf '<%s>' \x05; echo done$(({count}))\n")

            assert (
                terminal.until(lambda screen, count=count: re.search(f"<([^<]*)>done{count}", screen))[1]
                == word
            )


def test_fish_completes(run, examples, variables):
    (examples / "fish/completions").mkdir(parents=True)
    (examples / "fish/completions/tailwatch.fish").write_text(run("completion", "fish").out)
    script = "; ".join(f"complete -C {shlex.quote(f'tailwatch {typed}')}" for typed in CASES)

    offered = subprocess.check_output([program("fish"), "-c", script], env=variables, text=True)

    assert [line.partition("\t")[0] for line in offered.splitlines()] == list(CASES.values())
