"""Run the manual's commands as a reader would: in bash, on a terminal, one after another."""

import re
import shlex
from contextlib import ExitStack, closing

from tests.cli.terminal import Terminal
from tests.support.programs import program

USUAL_ADDRESS = "127.0.0.1:8470"


class Shell(ExitStack):
    """The folder, functions and exported variables last from one command to the next."""

    def __init__(self, folder, variables, address, state_file):
        super().__init__()
        self._folder, self._variables, self._address = folder, variables | {"TERM": "xterm"}, address
        state_file.touch()
        self._state = shlex.quote(str(state_file))

    def start(self, script):
        keep = f'{{ export -p; declare -f; printf "cd %q" "$PWD"; }} > {self._state}'
        whole = f"source {self._state}\nset -eo pipefail\n{self._localised(script)}\n{keep}"
        terminal = Terminal([program("bash"), "-c", whole], self._folder, self._variables)
        return self.enter_context(closing(terminal))

    def run(self, script):
        terminal = self.start(script)
        assert terminal.wait() == 0, f"{script}\n{terminal.screen}"
        return terminal.screen

    def shows(self, screen, expected):
        """Whether these whole lines follow one another. A … is any text, and alone it is any lines."""
        pattern = "".join(
            r"(?:.*\n)*?" if line == "…" else ".*".join(map(re.escape, line.split("…"))) + r" *\n"
            for line in self._localised(expected).splitlines()
        )
        return re.search(f"(?m)^{pattern}", screen) is not None

    def _localised(self, text):
        return text.replace(USUAL_ADDRESS, self._address)


def interrupt(terminal):
    terminal.type("\x03")
    terminal.wait()
    assert "Traceback" not in terminal.screen
