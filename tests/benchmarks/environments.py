"""A virtual environment of its own for each peer and tool."""

import shutil
import subprocess
import sys

from tests.benchmarks import report
from tests.benchmarks.cache import cached_folder, digest
from tests.benchmarks.checking import BenchmarkError


def environment_with(*requirements):
    """Returns its `bin` folder."""

    def install(folder):
        report.progress(f"installing {' '.join(requirements)}")
        run_tool("uv", "venv", "--quiet", "--python", sys.executable, folder)
        run_tool("uv", "pip", "install", "--quiet", "--python", folder, *requirements)

    name = requirements[0].replace("==", "-")
    return cached_folder(f"{name}-{digest(requirements, sys.version)}", install) / "bin"


def run_tool(name, *arguments):
    if not shutil.which(name):
        raise BenchmarkError(f"it needs `{name}` on the PATH")
    done = subprocess.run([name, *arguments], stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        raise BenchmarkError(f"`{name}` failed:\n{(done.stdout + done.stderr)[-3000:]}")
