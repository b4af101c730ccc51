"""A program on a terminal of its own."""

import os
import pty
import re
import signal
import subprocess
import termios
from contextlib import suppress

from tests.support.processes import PATIENCE_SECONDS, eventually

_ESCAPES = re.compile(r"\x1b(\[[0-9;?]*[A-Za-z]|[=>])|[\r\a]")


class Terminal:
    def __init__(self, command, folder, variables):
        self._ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (50, 120))
        os.set_blocking(self._ours, False)
        self.raw = bytearray()
        self.process = subprocess.Popen(
            command, cwd=folder, env=variables, preexec_fn=lambda: os.login_tty(theirs)
        )
        os.close(theirs)

    @property
    def screen(self):
        with suppress(OSError):  # there is no more yet, or the program has left
            while more := os.read(self._ours, 65536):
                self.raw += more
        return _ESCAPES.sub("", self.raw.decode(errors="replace"))

    def type(self, keys):
        os.write(self._ours, keys.encode())

    def until(self, look):
        """`look` is given the screen."""

        def alive_and_look():
            exited = self.process.poll() is not None
            found = look(self.screen)
            assert found or not exited, f"it exited with {self.process.returncode}\n{self.screen}"
            return found

        return eventually(alive_and_look, lambda: self.screen)

    def wait(self):
        eventually(lambda: (self.screen, self.process.poll())[1] is not None, lambda: self.screen)
        return self.process.returncode

    def close(self):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait(PATIENCE_SECONDS)
        os.close(self._ours)
