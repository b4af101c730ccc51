"""What is made once and kept under the user's cache directory."""

import os
import shutil
from hashlib import sha256
from pathlib import Path


def digest(*parameters):
    return sha256(repr(parameters).encode()).hexdigest()[:12]


def cached_folder(name, fill):
    """`fill` gets the empty folder in its final place, since a virtual environment cannot be moved."""
    import fcntl

    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tailwatch", "benchmark")
    folder, whole = root / name, root / name / "whole"
    root.mkdir(parents=True, exist_ok=True)
    with (root / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not whole.exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            fill(folder)
            whole.touch()
    return folder
