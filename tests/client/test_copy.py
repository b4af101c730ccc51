"""The program of docs/guides/copy.md, with a real server and a real PostgreSQL."""

import json
import subprocess
import sys
from contextlib import ExitStack, closing

import pytest

from tailwatch.client import Client
from tests.docs.pages import blocks_in
from tests.language.running import ROOT
from tests.support.api import free_port
from tests.support.processes import environment, eventually
from tests.support.records import change, delete
from tests.support.site import Site
from tests.upstream.postgres import running_postgres

PROGRAM = ROOT / "docs/examples/keep_a_copy.py"
PROD, STAGING = '{ workspace = "prod" }', '{ workspace = "staging" }'


def test_the_guide_shows_the_program_as_it_is():
    assert PROGRAM.read_text() in [block.body for block in blocks_in(ROOT / "docs/guides/copy.md")]


class Copy:
    def __init__(self, site, postgres):
        self._site, self._postgres, self._log = site, postgres, site.folder / "copy.log"

    def start(self):
        variables = environment(
            TAILWATCH_URL=self._site.urls[0], TAILWATCH_TOKEN="alice-token", DATABASE_URL=self._postgres.dsn
        )
        with self._log.open("ab") as log:
            self._process = subprocess.Popen([sys.executable, PROGRAM], env=variables, stdout=log, stderr=log)

    def close(self):
        self._process.kill()
        self._process.wait()

    def until_it_holds(self, **expected):
        def look():
            assert self._process.poll() is None, self._log.read_text()
            if not self._postgres.sql("SELECT to_regclass('hosts')"):
                return False
            return (
                json.loads(self._postgres.sql("SELECT json_object_agg(id, cpus) FROM hosts") or "{}")
                == expected
            )

        eventually(look, self._log.read_text)

    def version_of(self, host):
        """This changes whenever the row is written."""
        return self._postgres.sql(f"SELECT xmin FROM hosts WHERE id = '{host}'")

    def loads(self):
        return self._log.read_text().count("loading the whole view")


def host(name, cpus, workspace="prod"):
    return change(name, {"cpus": cpus}, workspace=workspace)


@pytest.mark.slow
def test_the_copy_follows_through_restarts_and_changes_of_grants_without_a_reload(tmp_path):
    with ExitStack() as stack:
        postgres, address = stack.enter_context(running_postgres()), f"127.0.0.1:{free_port()}"
        site = stack.enter_context(closing(Site(tmp_path))).start(TAILWATCH_HTTP_LISTEN=address)
        site.send(host("still", 1), host("p", 1), host("s", 1, "staging"), host("eu", 1, "prod-eu"))
        copy = Copy(site, postgres)
        copy.start()
        stack.callback(copy.close)
        copy.until_it_holds(still=1, p=1, eu=1)
        untouched = copy.version_of("still")

        site.send(host("p", 2), delete("eu"))
        site.set_grants(alice=f"grants = [{PROD}, {STAGING}]")
        copy.until_it_holds(still=1, p=2, s=1)

        copy.close()
        site.send(host("s", 2, "staging"), host("s2", 1, "staging"), host("new", 1))
        site.set_grants(alice=f"grants = [{PROD}]")
        site.restart(TAILWATCH_HTTP_LISTEN=address)
        copy.start()
        copy.until_it_holds(still=1, p=2, new=1)

        site.restart(TAILWATCH_HTTP_LISTEN=address)
        site.send(host("p", 3, "staging"))
        copy.until_it_holds(still=1, new=1)
        assert (copy.loads(), copy.version_of("still")) == (1, untouched)

        copy.close()
        Client(site.urls, "alice-token").delete_subscription("hosts-copy")
        site.send(delete("new"))
        copy.start()
        copy.until_it_holds(still=1)
        assert copy.loads() == 2
