"""Kafka Connect with two Debezium connectors: one as inventory-api sets up its own, and one for a table."""

import json
import re
import subprocess
from pathlib import Path
from urllib.request import Request, urlopen

from tests.support.api import free_port
from tests.support.kafka.jars import maven_jars, tail
from tests.support.kafka.local import java_command
from tests.support.processes import kill_when_we_die
from tests.upstream.table import connector_of_guide

_JSON = "org.apache.kafka.connect.json.JsonConverter"
_POSTGRES = "io.debezium.connector.postgresql"
AS_INVENTORY_API = {
    "connector.class": f"{_POSTGRES}.PostgresConnector",
    "plugin.name": "pgoutput",
    "snapshot.mode": "no_data",
    "table.exclude.list": ".*",
    "message.prefix.include.list": "kessel.tuples,kessel.resources",
    "poll.interval.ms": "250",
    "transforms": "decode,outbox",
    "transforms.decode.type": f"{_POSTGRES}.transforms.DecodeLogicalDecodingMessageContent",
    "transforms.outbox.type": "io.debezium.transforms.outbox.EventRouter",
    "transforms.outbox.table.expand.json.payload": "true",
    "transforms.outbox.table.fields.additional.placement": "operation:header,txid:header",
    "value.converter": _JSON,
}


def _heartbeats_as_documented():
    page = (Path(__file__).parents[2] / "docs/operations/kessel.md").read_text()
    return json.loads(re.search("```json(.*?)```", page, re.DOTALL)[1])


class Connect:
    """The topics' names begin with `prefix`, since the broker is shared."""

    def __init__(self, folder, broker, postgres, prefix):
        self.resources, self.tuples, self.heartbeats = (
            f"{prefix}.outbox.event.kessel.{name}" for name in ("resources", "tuples", "heartbeats")
        )
        self.plain_heartbeats = f"__debezium-heartbeat.{prefix}"
        self._log_file = folder / "connect.log"
        self._files = folder / "connect.properties", folder / "connector.json", folder / "table.json"
        self.orders, self._url = f"{prefix}-shop.public.orders", f"http://127.0.0.1:{free_port()}"
        self._processes = []
        plugins = folder / "plugins"
        plugins.mkdir()
        (plugins / "debezium").symlink_to(maven_jars("debezium", Path(__file__).with_name("pom.xml")))
        worker = {
            "bootstrap.servers": broker,
            "listeners": self._url,
            "key.converter": _JSON,
            "value.converter": _JSON,
            "plugin.path": plugins,
            "plugin.discovery": "service_load",
            "offset.storage.file.filename": folder / "connect.offsets",
            # Never within a test, so that a kill is sure to bring records again.
            "offset.flush.interval.ms": 3_600_000,
        }
        connector = AS_INVENTORY_API | _heartbeats_as_documented()
        login = {
            "database.hostname": postgres.host,
            "database.port": postgres.port,
            "database.user": postgres.user,
            "database.dbname": postgres.database,
        }
        connector |= login | {
            "topic.prefix": prefix,
            "transforms.outbox.route.topic.replacement": prefix + ".outbox.event.${routedByValue}",
        }
        table = connector_of_guide() | login
        # The outbox's logical messages are for the other connector.
        table |= {"topic.prefix": f"{prefix}-shop", "message.prefix.exclude.list": ".*"}
        self._files[2].write_text(json.dumps({"name": "shop", "config": table}))
        self._files[0].write_text("".join(f"{name}={value}\n" for name, value in worker.items()))
        self._files[1].write_text(json.dumps({"name": prefix, "config": connector}))

    def start(self):
        with self._log_file.open("ab") as log:
            command = [*java_command(), "org.apache.kafka.connect.cli.ConnectStandalone", *self._files]
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        self._processes = [kill_when_we_die(process.pid), process]

    def commit_table_offsets(self):
        """A task that is restarted commits its offsets, so the connector will not take its snapshot again."""
        urlopen(Request(f"{self._url}/connectors/shop/tasks/0/restart", method="POST"), timeout=60).close()

    def kill(self):
        for process in self._processes:
            with process:
                process.kill()
        self._processes = []

    def log(self):
        return tail(self._log_file.read_text(errors="replace"))
