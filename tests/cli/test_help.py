import re

import pytest
import typer

from tests.cli.command_line import ROOT_COMMAND, every_command, invocations, parse
from tests.language.running import ROOT


@pytest.mark.parametrize("names", list(every_command()), ids=" ".join)
def test_help_has_an_example_on_one_line_that_parses(run, names):
    outcome = run(*names, "--help")

    (example,) = re.findall(r"^  Example: (.*)\n\n", outcome.out, re.MULTILINE)
    (arguments,) = invocations(example)
    assert parse(arguments)[: len(names)] == names


@pytest.mark.parametrize("command", ["query", "explain", "check", "test", "schema", "init"])
def test_an_example_that_needs_no_server_runs(run, command):
    (arguments,) = invocations(re.search("Example: (.*)", run(command, "--help").out)[1])

    outcome = run(*arguments)

    assert outcome.status == 0 and outcome.out


def test_the_first_help_and_the_manual_list_every_command(run):
    listed = re.findall(r"^  ([a-z][a-z-]+)  ", run().out, re.MULTILINE)
    table = (ROOT / "docs/reference/commands.md").read_text().partition("\n## ")[0]

    assert sorted(listed) == sorted(ROOT_COMMAND.commands)
    assert [name for name in listed if not re.search(f"`{name}[` ]", table)] == []


@pytest.mark.parametrize(
    "line", ["query x --quary y", "why", "query x --format xml", "parked lisst", "parked list", "chek"]
)
def test_a_wrong_example_would_not_parse(line):
    with pytest.raises((typer.TyperException, AssertionError)):
        parse(line.split())


def test_commands_are_found_among_other_shell():
    script = """
uv run tailwatch query x \\
  --query 'from events
  | where a = "#"' > out  # it's a comment
ls tailwatch | tailwatch seed - && source <(tailwatch completion zsh)
"""
    assert invocations(script) == [
        ["query", "x", "--query", 'from events\n  | where a = "#"'],
        ["seed", "-"],
        ["completion", "zsh"],
    ]
