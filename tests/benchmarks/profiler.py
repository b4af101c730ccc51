"""py-spy, attached to a contender for its timed interval."""

import shlex
import signal
import subprocess

from tests.benchmarks.environments import environment_with

_FORMATS = {".svg": "flamegraph", ".json": "speedscope"}


class Profiler:
    def __init__(self, file, options):
        program, format = environment_with("py-spy==0.4.1") / "py-spy", _FORMATS.get(file.suffix, "raw")
        self._command = [program, "record", "--output", file, "--format", format, *shlex.split(options)]
        self._child = None

    def attach(self, pid):
        self._child = subprocess.Popen([*self._command, "--pid", str(pid)], stdout=subprocess.DEVNULL)

    def detach(self):
        if self._child:
            self._child.send_signal(signal.SIGINT)
            self._child.wait()
            self._child = None
