"""A PostgreSQL server of the test's own, with logical decoding."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.api import free_port
from tests.support.processes import eventually, kill_when_we_die
from tests.support.programs import program


class Postgres:
    host, user, database = "127.0.0.1", "postgres", "postgres"

    def __init__(self, programs, port):
        self.port = port
        self.login = ["-h", self.host, "-p", port, "-U", self.user, "-d", self.database]
        self.dsn = f"postgresql://{self.user}@{self.host}:{port}/{self.database}"
        self._psql = programs / "psql"

    def sql(self, script):
        command = [self._psql, *self.login, "-XAtq", "-v", "ON_ERROR_STOP=1"]
        done = subprocess.run(command, input=script, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()


@contextmanager
def running_postgres():
    # Debian keeps the server's programs off the PATH.
    initdb = program("initdb", *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True))
    programs = Path(initdb).resolve().parent
    server = Postgres(programs, str(free_port()))
    with tempfile.TemporaryDirectory(prefix="tailwatch-postgres-") as folder:
        how = {"cwd": folder, "stdin": subprocess.DEVNULL}
        if os.geteuid() == 0:  # which PostgreSQL refuses to be
            shutil.chown(folder, "nobody")
            how["user"] = "nobody"
        options = ["-U", server.user, "--auth=trust", "--no-sync", "--no-locale", "--encoding=UTF8"]
        made = subprocess.run([initdb, "-D", "data", *options], capture_output=True, text=True, **how)
        assert made.returncode == 0, made.stderr
        settings = ["-h", server.host, "-p", server.port, "-k", "", "--wal_level=logical", "--fsync=off"]
        log = Path(folder, "log")
        with (
            log.open("wb") as output,
            subprocess.Popen(
                [programs / "postgres", "-D", "data", *settings], stderr=output, **how
            ) as process,
            kill_when_we_die(process.pid) as watchdog,
        ):
            try:
                eventually(lambda: "ready to accept connections" in log.read_text(), log.read_text)
                yield server
            finally:
                watchdog.kill()
                process.send_signal(signal.SIGQUIT)
