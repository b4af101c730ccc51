import gc
import json
import os
import shutil
import sys
from dataclasses import dataclass

import pytest

from tailwatch.cli.main import main
from tests.language.running import ROOT
from tests.support.processes import json_lines


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def deliveries(self):
        return json_lines(self.out)

    @property
    def rows(self):
        return [delivery["row"] for delivery in self.deliveries]

    @property
    def last(self):
        return json.loads(self.err.splitlines()[-1])


@pytest.fixture
def examples(tmp_path, monkeypatch):
    """A working directory with a copy of docs/examples."""
    shutil.copytree(ROOT / "docs/examples", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def run(examples, monkeypatch, capsys):
    """The command in this process, which is much quicker than starting one."""
    for name in [name for name in os.environ if name.startswith("TAILWATCH_")]:
        monkeypatch.delenv(name)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["tailwatch", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit:
            main()
        return Outcome(exit.value.code or 0, *capsys.readouterr())

    threshold = gc.get_threshold()
    yield run
    gc.set_threshold(*threshold)
