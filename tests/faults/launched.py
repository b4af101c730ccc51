"""One place where Tailwatch runs: its disk, and the processes that the launcher starts there in turn."""

import json
import re
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from tests.faults.disk import Disk
from tests.support.api import Api
from tests.support.processes import PATIENCE_SECONDS, environment

_ROOT = Path(__file__).parents[2]


def happens(look, seconds=PATIENCE_SECONDS, pause=0.05):
    deadline = time.monotonic() + seconds
    while not (found := look()) and time.monotonic() < deadline:
        time.sleep(pause)
    return found


class Launched:
    def __init__(self, name, command, config, plant=None, **variables):
        self.name, self.disk = name, Disk(config.parent / name)
        self.data_dir = self.disk.path / "var"
        self.lines = []
        """Of the log of all its processes."""
        self.did = {}
        """When it last committed for each duty, and when it last sent what it is `reading`."""
        self.stalled = set()
        """The ids of the deliveries that it was sending when it was frozen or cut off."""
        self.process = self._spare = self.died_at = self.url = None
        self._arguments = [sys.executable, "-m", "tests.faults.launcher", command, "--config", str(config)]
        self._variables = variables | {"TAILWATCH_DATA_DIR": str(self.data_dir), "PYTHONPATH": str(_ROOT)}
        self._log_file, self._plant = config.parent / f"{name}.log", plant
        self.is_frozen = False
        self._obeyed, self._readers = 0, []

    @property
    def is_running(self):
        return self.process is not None and self.process.poll() is None

    def start(self, **orders):
        assert self.process is None
        self.died_at = self.url = None
        self.process, self._spare = self._spare or self._spawn(), self._spawn()
        self._tell(orders | {"plant": self._plant})
        self._readers = [
            threading.Thread(target=read, args=(stream,), daemon=True)
            for read, stream in (
                (self._read_reports, self.process.stdout),
                (self._read_log, self.process.stderr),
            )
        ]
        for reader in self._readers:
            reader.start()

    def order(self, **orders):
        """Returns whether it has taken them."""
        before = self._obeyed
        self._tell(orders)
        happens(lambda: self._obeyed > before or not self.is_running, 20, 0.01)
        return self._obeyed > before

    def is_ready(self):
        return self.is_running and self.url is not None and Api(self.url).is_ready()

    def logs(self, text, since, seconds=PATIENCE_SECONDS):
        """Whether a line after the first `since` comes to hold this."""

        def has_logged():
            return any(text in line for line in self.lines[since:])

        happens(lambda: has_logged() or not self.is_running, seconds)
        return has_logged()

    def send_signal(self, number):
        self.process.send_signal(number)

    def end(self, number=signal.SIGKILL):
        """Returns the exit status."""
        if self.process is None:
            return None
        self.send_signal(number)
        if not happens(lambda: not self.is_running):
            self.process.kill()
        status = self.process.wait()
        for reader in self._readers:
            reader.join()
        with suppress(BrokenPipeError), self.process:
            self.process = None
        return status

    def close(self):
        self.end()
        if self._spare:
            with self._spare:
                self._spare.kill()
        self.disk.close()

    def _spawn(self):
        variables = environment(**self._variables, PYTHONDONTWRITEBYTECODE="")
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen(self._arguments, cwd=self._log_file.parent, env=variables, **pipes)

    def _tell(self, orders):
        with suppress(BrokenPipeError):
            self.process.stdin.write(json.dumps(orders).encode() + b"\n")
            self.process.stdin.flush()

    def _read_reports(self, stream):
        for line in stream:
            match json.loads(line):
                case ["did", duty]:
                    self.did = self.did | {duty: time.monotonic()}
                case ["died at", step]:
                    self.died_at = step
                case ["stalled", ids]:
                    self.stalled.update(ids)
                case ["frozen"]:
                    self.is_frozen = True
                case ["obeyed"]:
                    self._obeyed += 1

    def _read_log(self, stream):
        with self._log_file.open("ab", buffering=0) as file:
            for line in stream:
                file.write(line)
                self.lines.append(text := line.decode(errors="replace"))
                if listening := re.search(r"listening on (http://[\d.:]+)", text):
                    self.url = listening[1]
