"""The `tailwatch` command, run as users run it."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

TAILWATCH = str(Path(sys.executable).with_name("tailwatch"))
PATIENCE_SECONDS = 90


def environment(**more):
    """No public authority is trusted: no test needs one, and loading them slows each start by a tenth."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("TAILWATCH_")}
    return inherited | {"SSL_CERT_FILE": os.devnull} | more


def tailwatch(*arguments, stdin=b"", **variables):
    command = [TAILWATCH, *map(str, arguments)]
    return subprocess.run(
        command, input=stdin, capture_output=True, env=environment(**variables), timeout=PATIENCE_SECONDS
    )


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def eventually(look, describe=lambda: ""):
    """Poll until `look` gives something true, and return that."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := look()):
        assert time.monotonic() < deadline, f"it never happened\n{describe()}"
        time.sleep(0.05)
    return found


def kill_when_we_die(pid):
    """The pipe closes however this process ends, even by SIGKILL, when no exit handler would run."""
    return subprocess.Popen(
        ["sh", "-c", f"read _; kill -9 {pid}"],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


def _as_text(line):
    try:
        record = json.loads(line)
        text = f"{record['time']} {record['level'].upper()} {record['message']}\n"
    except (ValueError, KeyError, TypeError):
        return line
    return text + (f"{record['traceback']}\n" if "traceback" in record else "")


class Service:
    """A long-running command, with its log in a file."""

    def __init__(self, arguments, log_file, **variables):
        self._log_file = log_file
        with log_file.open("wb") as log:
            self.process = subprocess.Popen(
                [TAILWATCH, *map(str, arguments)],
                cwd=log_file.parent,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=environment(**variables),
            )

    @property
    def log(self):
        """As a person would read it, whatever its format."""
        return "".join(map(_as_text, self.raw_log.splitlines(keepends=True)))

    @property
    def raw_log(self):
        return self._log_file.read_text()

    def until(self, look):
        def alive_and_look():
            exited = self.process.poll() is not None
            found = look()
            assert found or not exited, f"it exited with {self.process.returncode}\n{self.log}"
            return found

        return eventually(alive_and_look, lambda: self.log)

    def until_logged(self, text, times=1):
        self.until(lambda: self.log.count(text) >= times)

    def metrics_url(self):
        """Needs `[metrics] listen`."""
        return self.until(lambda: re.search(r"metrics and probes are at (\S+)", self.log))[1]

    def signal(self, number):
        self.process.send_signal(number)

    def stop(self):
        self.signal(signal.SIGTERM)
        return self.wait()

    def wait(self):
        return self.process.wait(PATIENCE_SECONDS)

    def kill(self):
        self.process.kill()
        self.process.wait()
