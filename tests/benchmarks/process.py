"""A child process, with its CPU time and memory as Linux counts them."""

import os
import re
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

from tests.benchmarks.checking import BenchmarkError, TooSlowError
from tests.support.processes import environment

_ROOT = Path(__file__).parents[2]
_STOP_SECONDS, _READY_SECONDS = 30, 1800
_LOG_TAIL = 3000


class Clocks(NamedTuple):
    wall: float
    cpu: float
    """User and system seconds, of all threads."""


class Process:
    """It is reaped only by `finish` or `close`, so its CPU time can be read after it has exited."""

    def __init__(self, command, folder):
        self.output, self._log = folder / "stdout", folder / "stderr"
        self.peak_bytes = 0
        self.launched = Clocks(time.monotonic(), 0.0)
        with (
            self.output.open("wb") as output,
            self._log.open("wb") as log,
        ):
            self._child = subprocess.Popen(
                list(map(str, command)),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=log,
                cwd=_ROOT,
                env=environment(),
            )
        self.pid = self._child.pid
        self._proc = Path("/proc", str(self.pid))

    @property
    def log(self):
        return self.output.read_text(errors="replace") + self._log.read_text(errors="replace")

    def until(self, look, cpu_seconds=300):
        """The limit is on CPU time, so that it means the same on a busy machine."""
        deadline = time.monotonic() + _READY_SECONDS
        while not (found := look()):
            if self.has_exited():
                raise self.failure("exited")
            if (now := self.sample()).cpu > cpu_seconds or now.wall > deadline:
                raise self.failure(f"was not ready after {now.cpu:.0f} CPU seconds", TooSlowError)
            time.sleep(0.1)
        return found

    def sample(self):
        """Call it often: the memory's high-water mark is gone once the process exits.

        getrusage would not do, since a child's maximum there starts from its parent's.
        """
        if mark := re.search(r"VmHWM:\s*(\d+) kB", (self._proc / "status").read_text()):
            self.peak_bytes = int(mark[1]) * 1024
        user, system = (self._proc / "stat").read_text().rpartition(")")[2].split()[11:13]
        return Clocks(time.monotonic(), (int(user) + int(system)) / os.sysconf("SC_CLK_TCK"))

    def has_exited(self):
        return os.waitid(os.P_PID, self._child.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None

    def terminate(self):
        self._child.terminate()

    def finish(self):
        try:
            status = self._child.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            raise self.failure("did not exit") from None
        if status:
            raise self.failure(f"exited with {status}")

    def failure(self, what, kind=BenchmarkError):
        return kind(f"`{' '.join(self._child.args)}` {what}\n{self.log[-_LOG_TAIL:]}")

    def close(self):
        self._child.kill()
        self._child.wait()
