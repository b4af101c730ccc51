"""The table of docs/guides/postgres.md, and a worker with the configuration that `init` writes for it."""

import json
import re
from pathlib import Path

from tailwatch.auth.access import digest_of
from tailwatch.cli.commands.init import run_init
from tests.support.api import Api
from tests.support.processes import Service, json_lines

GUIDE = (Path(__file__).parents[2] / "docs/guides/postgres.md").read_text()


def in_guide(language):
    return re.findall(f"```{language}\n(.*?)```", GUIDE, re.DOTALL)


def connector_of_guide():
    return json.loads(in_guide("json")[0])["config"]


class Shop:
    def __init__(self, folder, broker, topic):
        run_init(folder, broker, force=False, topic=topic)
        self._folder, self.config = folder, (folder / "tailwatch.toml").read_text()
        with (folder / "policy.toml").open("a") as policy:
            policy.write(f'\n{in_guide("toml")[1]}tokens = ["{digest_of("globex")}"]\n')
        self._tokens = {path.stem: path.read_text().strip() for path in folder.glob("secrets/*.token")}
        self.worker = Service(
            ["worker", "--config", folder / "tailwatch.toml"],
            folder / "log",
            TAILWATCH_HTTP_LISTEN="127.0.0.1:0",
            TAILWATCH_KAFKA_PREFIX=f"s{topic[:12]}",
            TAILWATCH_SHARDS="1",
        )

    def api(self, principal):
        url = self.worker.until(lambda: re.search(r"listening on (\S+)", self.worker.log))[1]
        return Api(url, self._tokens.get(principal, principal))

    def alerts(self):
        path = self._folder / "alerts.jsonl"
        lines = json_lines(path.read_text().rpartition("\n")[0]) if path.exists() else []
        return [(each["kind"], each["row"]["id"]) for each in (line.get("data", line) for line in lines)]
