"""One server with default settings, on either host, and what it takes of the machine."""

import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

from msgspec.json import encode

from tailwatch.config.settings import Settings
from tailwatch.files.dump import dump_line
from tailwatch.pipeline.basics.times import format_time
from tailwatch.pipeline.decoding.records import PlainRecord
from tailwatch.runtime.clock import wall_clock
from tests.benchmarks.checking import BenchmarkError
from tests.benchmarks.installation import disk_bytes
from tests.support.api import Api
from tests.support.processes import Service
from tests.support.receivers import SECRET, HttpReceiver
from tests.support.site import policy_text

MEMORY = Settings().memory
KILLED_AT = 4 * 2**30
POISON = "poison"
"""The webhook answers 500 to a delivery that has this word."""
_SENT_AT_ONCE = 5000
_LOAD_SECONDS = 300


def record(workspace, name, data, operation="created", kind="host"):
    """A bare CloudEvent, which is quicker to make and to read than the real wire form."""
    now = wall_clock()
    metadata = {"id": f"{workspace}-{name}", "resource_type": kind, "workspace_id": workspace}
    envelope = {
        "id": uuid4().hex,
        "type": f"redhat.inventory.resources.{kind}.{operation}",
        "time": format_time(now),
        "data": {"metadata": metadata, "resource_data": data},
    }
    return PlainRecord(encode(envelope), None, (), now)


class Stage:
    """Each tenant is a principal that sees the workspace of its own name. All share one webhook."""

    def __init__(self, folder, cluster, tenants, webhook):
        self.webhook, self._folder, self._cluster = webhook, folder, cluster
        self._workspaces = {tenant: [tenant] for tenant in tenants}
        self._prefix = cluster and cluster.unique_name("isolation")
        self._closing, self._was_killed, self.peak_bytes = threading.Event(), False, 0
        self._write_policy()
        self._write_configuration()
        arguments = ["worker" if cluster else "serve", "--config", folder / "tailwatch.toml"]
        self._service = Service(arguments, folder / "server.log")
        self._proc = Path("/proc", str(self._service.process.pid))
        self._guard = threading.Thread(target=self._watch_memory)
        self._guard.start()

    def wait_until_ready(self):
        self.url = self._service.until(lambda: re.search(r"listening on (\S+)", self._service.log))[1]
        self._service.until(self.api("ops").is_ready)

    def api(self, tenant):
        return Api(self.url, f"{tenant}-token")

    def grant(self, tenant, workspace):
        self._workspaces[tenant].append(workspace)
        self._write_policy()

    def send(self, records):
        self._send(self._packed(records))

    def load(self, records):
        """Returns once the server has them all."""
        records, marker = iter(records), uuid4().hex
        with ThreadPoolExecutor(1) as sender:  # the next records are made while the server takes these
            sending = sender.submit(lambda: None)
            while some := list(islice(records, _SENT_AT_ONCE)):
                packed = self._packed(some)
                sending.result()
                sending = sender.submit(self._send, packed)
            sending.result()
        self.send([record("markers", marker, {})])
        asked, api = {"id": f"markers-{marker}"}, self.api("ops")
        self.until(lambda: api.request("POST", "/v1/resources/history", asked).body.get("resource"))

    def until(self, look):
        deadline = time.monotonic() + _LOAD_SECONDS
        while not look():
            if self.death or time.monotonic() > deadline:
                raise BenchmarkError(f"the server {self.death or 'took too long'}")
            time.sleep(0.05)

    @property
    def death(self):
        """What became of the server, if it is gone."""
        if self._was_killed:
            return f"was killed at {KILLED_AT // 2**30} GiB"
        status = self._service.process.poll()
        return None if status is None else f"exited with {status}"

    @property
    def tracebacks(self):
        return re.findall(r"Traceback.*?\n\w.*?\n", self._service.log, re.DOTALL)

    def cpu_seconds(self):
        """Of all its threads, to the nanosecond."""
        return sum(int(each.read_text().split()[0]) for each in self._proc.glob("task/*/schedstat")) / 1e9

    def disk_bytes(self):
        return disk_bytes([self._folder / "var"])

    def close(self):
        self._closing.set()
        self._guard.join()
        self._service.kill()
        if self._cluster:
            self._cluster.delete_under(self._prefix)

    def _packed(self, records):
        return records if self._cluster else b"".join(map(dump_line, records))

    def _send(self, packed):
        if self._cluster:
            self._cluster.send(f"{self._prefix}-outbox", packed)
        else:
            self.api("ops").ok("POST", "/v1/events", packed)

    def _watch_memory(self):
        while not self._closing.wait(0.05):
            with suppress(OSError, TypeError):  # it has exited
                self.peak_bytes = (
                    int(re.search(r"VmHWM:\s*(\d+)", (self._proc / "status").read_text())[1]) * 1024
                )
            if self.peak_bytes > KILLED_AT:
                self._was_killed = True
                self._service.process.kill()

    def _write_policy(self):
        grants = {
            tenant: "grants = [" + ", ".join(f'{{ workspace = "{each}" }}' for each in workspaces) + "]"
            for tenant, workspaces in self._workspaces.items()
        }
        (self._folder / "policy.toml").write_text(policy_text(grants | {"ops": "all = true"}))

    def _write_configuration(self):
        text = f"""
            policy = "policy.toml"
            http.listen = "127.0.0.1:0"
            [sinks.shared]
            type = "webhook"
            url = "{self.webhook.url}"
            secret = "{SECRET}"
            principals = {encode(list(self._workspaces)).decode()}
        """
        if self._cluster:
            self._cluster.create(f"{self._prefix}-outbox")
            text += f"""
                [kafka]
                brokers = ["{self._cluster.address}"]
                source_topics = ["{self._prefix}-outbox"]
                prefix = "{self._prefix}"
            """
        (self._folder / "tailwatch.toml").write_text(text)


@contextmanager
def running_stage(folder, cluster, tenants):
    """A worker if there is a cluster, else `serve`."""
    with ExitStack() as stack:
        own = Path(stack.enter_context(TemporaryDirectory(dir=folder)))
        webhook = HttpReceiver(lambda body: 500 if POISON.encode() in body else 200)
        stack.enter_context(closing(webhook.start()))
        stage = stack.enter_context(closing(Stage(own, cluster, tenants, webhook)))
        stage.wait_until_ready()
        yield stage
