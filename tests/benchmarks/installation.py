"""Workers of one configuration, seen from outside as an operator sees them."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from tailwatch.tools.traffic.generator import WORKSPACE_PARENTS
from tests.support.api import Api
from tests.support.processes import Service
from tests.support.site import GRANTS, policy_text


class Worker(Service):
    def __init__(self, config, name, log_file, **variables):
        self.name, self.data_dir = name, config.parent / name
        super().__init__(["worker", "--config", config], log_file, TAILWATCH_DATA_DIR=name, **variables)
        self.url = self.until(lambda: re.search(r"listening on (\S+)", self.log))[1]

    def api(self, principal="ops"):
        return Api(self.url, f"{principal}-token")

    def until_ready(self):
        self.until(self.api().is_ready)
        return self

    def status(self):
        return self.api().ok("GET", "/v1/status")

    def resident_bytes(self):
        return int(re.search(r"VmRSS:\s*(\d+) kB", self._proc("status"))[1]) * 1024

    def cpu_seconds(self):
        user, system = self._proc("stat").rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def has_open(self, folder):
        files = Path("/proc", str(self.process.pid), "fd").iterdir()
        return any(Path(os.path.realpath(each)).is_relative_to(folder.resolve()) for each in files)

    def _proc(self, name):
        return Path("/proc", str(self.process.pid), name).read_text()


class Installation:
    def __init__(self, folder, address, prefix=None, grants=GRANTS):
        self.folder, self._address = folder, address
        self.prefix = prefix or f"b{uuid4().hex[:12]}"
        self.source = f"{self.prefix}-outbox"
        self.config = folder / "tailwatch.toml"
        self._workers = []
        parents = "".join(f'{child} = "{parent}"\n' for child, parent in WORKSPACE_PARENTS.items() if parent)
        principals = policy_text(grants).partition("[principals")[1:]
        (folder / "policy.toml").write_text(f"[workspaces]\n{parents}{''.join(principals)}")

    def configure(self, subscriptions, top="", more=""):
        """`subscriptions` gives each name a principal, a query and sinks."""
        tables = (
            f"[subscriptions.{name}]\nprincipal = '{principal}'\nquery = '''{query}'''\n"
            f"start = 'earliest'\nsinks = {json.dumps(sinks)}\n"
            for name, (principal, query, sinks) in subscriptions.items()
        )
        self.config.write_text(
            f"""
            policy = "policy.toml"
            source_wait = "1s"  # the load ends for good, and its last timers must then fire
            {top}
            [http]
            listen = "127.0.0.1:0"
            [kafka]
            brokers = ["{self._address}"]
            source_topics = ["{self.source}"]
            prefix = "{self.prefix}"
            [sinks.file]
            type = "file"
            path = "alerts.jsonl"
            late = true
            {more}
            {"".join(tables)}
            """
        )

    def start(self, name, **variables):
        log_file = self.folder / f"{len(self._workers)}-{name}.log"
        self._workers.append(Worker(self.config, name, log_file, **variables))
        return self._workers[-1]

    def close(self):
        for worker in self._workers:
            worker.kill()


class AlertFile:
    """The file sink's lines, as they come."""

    def __init__(self, installation):
        self._path, self._offset = installation.folder / "alerts.jsonl", 0

    def read_on(self):
        if not self._path.exists():
            return []
        with self._path.open("rb") as file:
            file.seek(self._offset)
            whole = file.read().rpartition(b"\n")[:2]
        self._offset += sum(map(len, whole))
        return [json.loads(line) for line in whole[0].splitlines()]


def disk_bytes(paths, suffix=""):
    """Of the files in these folders. Blocks are counted, since a broker's index files are sparse."""
    total = 0
    for folder in paths:
        for parent, _, names in os.walk(folder):
            for name in (name for name in names if name.endswith(suffix)):
                with suppress(FileNotFoundError):
                    total += Path(parent, name).stat().st_blocks * 512
    return total
