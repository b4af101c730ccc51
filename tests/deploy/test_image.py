import subprocess
import sys
import tomllib
from contextlib import closing

from tests.deploy import image
from tests.language.running import ROOT
from tests.support.api import free_port
from tests.support.processes import environment
from tests.support.site import Site


def test_the_builder_gets_all_that_the_wheel_needs_and_nothing_else():
    copies = [line.split()[:-1] for line in image.instructions("COPY") if not line.startswith("--from")]
    copied = {name for names in copies for name in names}
    ignored = (ROOT / ".dockerignore").read_text().splitlines()
    assert "*" in ignored and copied == {line[1:] for line in ignored if line.startswith("!")}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    assert copied >= {*packages, project["project"]["readme"]}


def test_the_healthcheck_passes_only_while_it_runs(tmp_path):
    listen = {"TAILWATCH_METRICS_LISTEN": f"127.0.0.1:{free_port()}"}

    def status():
        command = [sys.executable, *image.healthcheck()[1:]]
        return subprocess.run(command, env=environment(**listen), capture_output=True).returncode

    with closing(Site(tmp_path)) as site:
        site.start(**listen)
        assert status() == 0
    assert status() == 1
