"""Install Tailwatch outside the checkout, in each way that the README gives, and run it."""

import os
import re
import shutil
import subprocess
import tomllib
import zipfile
from urllib.request import urlopen

import pytest

from tests.console.driving import running_demo
from tests.language.running import ROOT
from tests.packaging import outside
from tests.support.processes import json_lines

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
MOVES = "from events | where previous.workspace_id != resource.workspace_id | project resource.id as moved"


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return outside.repository(tmp_path_factory.mktemp("source") / "tailwatch")


@pytest.fixture
def sh(tmp_path):
    variables = outside.variables(tmp_path)
    shutil.copy(ROOT / "docs/examples/events.jsonl", tmp_path)

    def sh(*command):
        done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return sh


def check_that_it_runs(sh, *tailwatch):
    moves = json_lines(sh(*tailwatch, "query", "events.jsonl", "--query", MOVES))
    assert [each["row"] for each in moves] == [{"moved": "db-1"}]
    assert re.search(r"1,500 records.* [1-9]\d* for alice", sh(*tailwatch, "demo", "--events", "1500"))


def test_from_a_wheel_that_has_every_file_of_the_one_package(sh, source, tmp_path):
    sh("uv", "build", source, "--out-dir", "dist")  # the wheel is made from the source distribution
    (wheel,) = tmp_path.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    walked = os.walk(source / "tailwatch", followlinks=True)
    assert packed == {
        os.path.relpath(f"{folder}/{name}", source) for folder, _, names in walked for name in names
    }

    sh("uv", "tool", "install", wheel)

    check_that_it_runs(sh, tmp_path / "bin/tailwatch")
    with running_demo(tmp_path, tmp_path / "bin/tailwatch") as url:
        for name, text in (("", "main.js"), ("api/stream.js", "class Stream"), ("site.json", "Tour of the")):
            with urlopen(url + name) as answer:
                assert text in answer.read().decode()


def test_from_a_git_url_without_installing(sh, source):
    check_that_it_runs(sh, "uv", "tool", "run", "--from", f"git+{source.as_uri()}", "tailwatch")


def test_from_a_git_url_with_pip(sh, source):
    """uv puts the dependencies in place first, since pip takes a minute over them. pip checks them."""
    sh("uv", "venv", "--seed", "venv")
    sh("uv", "pip", "install", "--python", "venv", "--requirements", source / "pyproject.toml")

    sh("venv/bin/pip", "install", "--no-compile", f"git+{source.as_uri()}")

    check_that_it_runs(sh, "venv/bin/tailwatch")


def test_all_that_names_the_versions_of_python_agrees():
    oldest, bound = map(int, re.findall(r"3\.(\d+)", PROJECT["project"]["requires-python"]))
    listed = re.findall(r"Python :: 3\.(\d+)", str(PROJECT["project"]["classifiers"]))

    assert list(map(int, listed)) == list(range(oldest, bound))
    for page in ("README.md", "docs/guides/tutorial.md"):
        assert f"Python 3.{oldest} to 3.{bound - 1}" in (ROOT / page).read_text()
