"""A clone and an environment that owe nothing to this checkout's own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.language.running import ROOT
from tests.support.programs import program


def repository(folder):
    """The working tree as it is now, committed."""
    shutil.copytree(
        ROOT,
        folder,
        symlinks=True,
        ignore=shutil.ignore_patterns(".git", ".venv", ".*_cache", "__pycache__", "var"),
    )
    git = [program("git"), "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for arguments in (
        ["init"],
        ["add", "."],
        ["commit", "--no-verify", "--no-gpg-sign", "--message", "test"],
    ):
        subprocess.run([*git, *arguments], cwd=folder, check=True, capture_output=True)
    return folder


def variables(folder):
    """Tools go under `folder`, at the locked versions, and this checkout's `tailwatch` is hidden."""
    tools, own = folder / "bin", Path(sys.executable).parent
    tools.mkdir()
    (tools / "uv").symlink_to(program("uv"))
    path = [tools, *(each for each in os.get_exec_path() if Path(each) != own)]
    hidden = ("VIRTUAL_ENV", "PYTHONPATH", "PYTHONDONTWRITEBYTECODE", "TAILWATCH_")
    return {name: value for name, value in os.environ.items() if not name.startswith(hidden)} | {
        "PATH": os.pathsep.join(map(str, path)),
        "UV_TOOL_DIR": str(folder / "tools"),
        "UV_TOOL_BIN_DIR": str(tools),
        "UV_PYTHON": str(Path(sys.executable).resolve()),
        "UV_CONSTRAINT": str(ROOT / "requirements.lock"),
    }
