"""A disk that can be filled, and ways to damage what is on it."""

import os
import resource
import shutil
import signal
import subprocess
from contextlib import contextmanager, suppress

_SIZE = "512m"


class Disk:
    """A tmpfs where mounting is allowed. Elsewhere, a limit on the size of files stands in for a full one."""

    def __init__(self, path):
        self.path = path
        path.mkdir()
        mount = ["mount", "-t", "tmpfs", "-o", f"size={_SIZE}", "tmpfs", path]
        self.is_tmpfs = (
            bool(shutil.which("mount")) and subprocess.run(mount, capture_output=True).returncode == 0
        )

    @property
    def kind(self):
        return "tmpfs" if self.is_tmpfs else "RLIMIT_FSIZE"

    @contextmanager
    def full(self, process):
        with (self._filled if self.is_tmpfs else _limited)(process):
            yield

    def close(self):
        if self.is_tmpfs:
            subprocess.run(["umount", "--lazy", self.path], check=True)

    @contextmanager
    def _filled(self, process):
        filler = self.path / "filler"
        process.send_signal(signal.SIGSTOP)
        try:
            os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
            # RocksDB reserves room beyond the end of its logs, which light traffic would take hours to use.
            for log in self.path.rglob("*.log"):
                os.truncate(log, log.stat().st_size)
            with filler.open("wb") as file:
                os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(self.path).free)
        finally:
            process.send_signal(signal.SIGCONT)
        try:
            yield
        finally:
            filler.unlink()


@contextmanager
def _limited(process):
    _, hard = before = resource.prlimit(process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (0, hard))
    try:
        yield
    finally:
        with suppress(ProcessLookupError):
            resource.prlimit(process.pid, resource.RLIMIT_FSIZE, before)


def scribble(path, at=0):
    with path.open("r+b") as file:
        file.seek(at)
        file.write(b"\xa5" * 24)


DAMAGE = {
    "overwritten tables": ("*.sst", scribble),
    "truncated tables": ("*.sst", lambda path: os.truncate(path, path.stat().st_size // 2)),
    "missing tables": ("*.sst", os.unlink),
    "an overwritten manifest": ("MANIFEST-*", scribble),
    "no CURRENT file": ("CURRENT", os.unlink),
}


def damage(database, how):
    """Returns whether there was such a file to damage."""
    pattern, spoil = DAMAGE[how]
    paths = list(database.glob(pattern))
    for path in paths:
        spoil(path)
    return bool(paths)
