"""The shell commands of the manual. All are parsed, and those that need only `serve` are run against one.

A ```text block directly after a ```sh block is what the last command in that block prints.
"""

import gzip
import re
import shlex
import shutil
import subprocess
from contextlib import chdir
from itertools import zip_longest
from pathlib import Path

import pytest

from tailwatch.cli.commands.init import run_init
from tests.cli.command_line import ROOT_COMMAND, find, invocations, parse
from tests.docs.pages import blocks_in, pages
from tests.docs.shell import USUAL_ADDRESS, Shell, interrupt
from tests.language.running import ROOT, SAMPLE
from tests.security.plot import proposal
from tests.support.api import Api
from tests.support.processes import TAILWATCH, Service, environment
from tests.support.programs import program

UV_RUN = re.compile(r"(?m)^uv run (--no-dev )?")
RUN = re.compile(r"tailwatch |api[ (]|token=|printf |\$EDITOR |openssl ")
# These need Kafka or Kubernetes, or never end. The tutorial and the tests of each command run them.
NOT_RUN = re.compile(r"tailwatch (demo|serve|worker|mcp|generate --config|init .*--topic)|kubectl")
STREAM = re.compile(r"tailwatch subscribe(?!.*--no-follow)|/v1/subscribe |/deliveries")
SETTINGS = """
[kafka]
brokers = ["kafka.test:9092"]
sasl = { username = "tailwatch", password = "unused" }

[sinks.pager]
type = "file"
path = "pages.jsonl"
"""


def scripts_in(page):
    """Each with its place, and the output that the page shows for it."""
    blocks = blocks_in(page)
    for block, after in zip_longest(blocks, blocks[1:]):
        if block.language == "console":
            yield block.place, "".join(re.findall(r"(?m)^\$ (.*\n)", block.body)), ""
        elif block.language in ("sh", "bash"):
            output = after.body if after and after.language == "text" and after.directly_after_block else ""
            yield block.place, UV_RUN.sub("", block.body), output


def commands_in(script):
    command = ""
    for line in script.splitlines(keepends=True):
        command += line
        try:
            shlex.split(command.rstrip("\n"), comments=True)
        except ValueError:  # it goes on in the next line
            continue
        yield command
        command = ""


def runnable(page):
    """The commands that can be run here, each with the lines that it must print."""
    for place, script, output in scripts_in(page):
        *earlier, last = commands_in(script)
        for command, expected in [*((each, "") for each in earlier), (last, output)]:
            if RUN.match(command) and not NOT_RUN.search(command):
                yield command, expected
            else:
                assert not expected, f"{place}: this output cannot be checked"


SCRIPTS = {place: script for page in pages() for place, script, _ in scripts_in(page)}
WITH_OWN_TESTS = ("tutorial.md", "incident.md")
TO_RUN = {
    page.name: run for page in pages() if page.name not in WITH_OWN_TESTS and (run := list(runnable(page)))
}


@pytest.mark.parametrize("place", SCRIPTS)
def test_a_block_is_shell_and_its_flags_exist(place):
    script = SCRIPTS[place]
    subprocess.run([program("bash"), "-n"], input=script, text=True, check=True)

    with chdir(ROOT / "docs/examples"):
        for arguments in invocations(script):
            parse(arguments)


@pytest.mark.parametrize("page", pages(), ids=lambda page: page.name)
def test_a_command_within_a_sentence_exists_and_so_do_its_flags(page):
    for line in re.findall(r"`tailwatch ([a-z][^`]*)`", page.read_text(encoding="utf-8")):
        command, rest = find(shlex.split(line))
        flags = {name for each in command.params for name in (*each.opts, *each.secondary_opts)}

        assert command is not ROOT_COMMAND and {word for word in rest if word.startswith("--")} <= flags, line


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    """In a folder that has every file which the manual names, beside a server that has read the sample."""
    folder = tmp_path_factory.mktemp("manual")
    shutil.copytree(ROOT / "docs/examples", folder / "docs/examples")
    run_init(folder, None, force=False)
    run_init(folder / "new", None, force=False)
    config, policy, token = folder / "tailwatch.toml", folder / "policy.toml", folder / "secrets/ops.token"
    config.write_text(config.read_text().replace('principal = "alice"', 'principal = "ops"') + SETTINGS)
    rights = 'all = true\ninsights = { write = ["*"], review = ["*"] }'
    policy.write_text(policy.read_text().replace("all = true", rights))
    (folder / "export.jsonl.gz").write_bytes(gzip.compress(b'{"id": "old", "type": "host"}'))
    (folder / "rule.sessionql").write_text("from events")
    unzoned = SAMPLE.read_text().partition("\n")[0].replace("e01", "e99").replace("eu-1", "eu-9")
    (folder / "unzoned.jsonl").write_text(unzoned.replace(':00Z"', ':00"'))

    server = Service(["serve", SAMPLE, "unzoned.jsonl"], folder / "log", TAILWATCH_HTTP_LISTEN="127.0.0.1:0")
    try:
        address = server.until(lambda: re.search(r"listening on http://([^/\s]+)", server.log))[1]
        ops = Api(f"http://{address}", token.read_text().strip())
        server.until(ops.is_ready)
        insight = ops.ok("POST", "/v1/insights", proposal(evidenceEventIds=["e01"]))["insightId"]
        variables = environment(TAILWATCH_TOKEN=ops.token, ID=insight, EDITOR="sed -i s/T09:00:00/&Z/")
        variables["PATH"] = f"{Path(TAILWATCH).parent}:{variables['PATH']}"
        with Shell(folder, variables | {"HOME": str(folder)}, address, folder / "state") as shell:
            yield shell
    finally:
        server.kill()


@pytest.mark.parametrize("name", TO_RUN)
def test_the_commands_of_a_page_run(shell, name):
    for command, expected in TO_RUN[name]:
        assert set(re.findall(r"https?://([\w.:-]+)", command)) <= {USUAL_ADDRESS}, "it would ask a stranger"
        if STREAM.search(command):
            terminal = shell.start(command)
            terminal.until(lambda screen: re.search("caught[ _]up", screen))
            interrupt(terminal)
        else:
            screen = shell.run(command)
            assert '{"error":' not in screen and shell.shows(screen, expected), f"{command}\n{screen}"
