"""`tailwatch serve`, forked from a process that has already imported it, and with shorter pauses.

It starts in a fraction of the usual time, so a story can afford many crashes. It can also have a bug planted.
"""

import multiprocessing
import os
import sys
from contextlib import suppress
from typing import NamedTuple

from tailwatch.agents.embedded import host
from tailwatch.agents.host import reloading
from tailwatch.agents.sinks.dispatch import gate, parking, pump, reconciler, upkeep
from tailwatch.cli.main import main
from tailwatch.pipeline.log.entries import Definition
from tests.support.processes import PATIENCE_SECONDS, Service, environment
from tests.support.site import Site

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        __name__,
        "tailwatch.cli.commands.serve",
        "tailwatch.cli.flags.hosts",
        "tailwatch.agents.sinks.kinds.webhook",
    ]
)


class Plant(NamedTuple):
    owner: object
    name: str
    replacement: object
    found_as: str


PLANTS = {
    "the sweep resolves nothing": Plant(gate.Gate, "end", lambda *_: (), "^a receiver is wrong"),
    "since is not kept": Plant(gate, "_as_it_fired", lambda outgoing, _: outgoing, "^a true alert changed"),
    "a listing is empty": Plant(reconciler, "list_rows", lambda *_: ([], None), "^a receiver is wrong"),
    "parking leaves no doubt": Plant(parking, "note_doubt", lambda *_: None, "^a receiver is wrong"),
    "an edit begins a new alert": Plant(
        Definition, "lineage", property(lambda self: self.incarnation), "^a "
    ),
}


def _serve(config, log, plant):
    os.chdir(config.parent)
    for stream in (1, 2):
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), stream)
    variables = environment(TAILWATCH_DATA_DIR="var-0")
    os.environ.clear()
    os.environ.update(variables)
    pump.PERIOD_SECONDS = upkeep.PERIOD_SECONDS = reloading._POLL_SECONDS = 0.03
    host._TICK_SECONDS = 0.1
    if plant:
        setattr(*PLANTS[plant][:3])
    sys.argv = ["tailwatch", "serve", "--config", str(config)]
    main()


class _Process:
    """As much of `subprocess.Popen` as a `Service` uses."""

    def __init__(self, *arguments):
        self._process = _FORKS.Process(target=_serve, args=arguments, daemon=True)
        self._process.start()
        self.kill = self._process.kill

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def send_signal(self, number):
        with suppress(ProcessLookupError):
            os.kill(self._process.pid, number)

    def wait(self, seconds=PATIENCE_SECONDS):
        self._process.join(seconds)
        return self.returncode


class _Forked(Service):
    def __init__(self, config, log_file, plant):
        log_file.touch()
        self._log_file, self.process = log_file, _Process(config, log_file, plant)


class ForkedSite(Site):
    plant = None

    def _start(self, number, variables):
        self._logs += 1
        return _Forked(self.config, self.folder / f"{self._logs}.log", self.plant)
