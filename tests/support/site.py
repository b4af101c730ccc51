"""A running Tailwatch with its API, on either host, so that one suite can test both."""

import re
from hashlib import sha256
from uuid import uuid4

from tailwatch.runtime.clock import wall_clock
from tests.support.api import Api, asking
from tests.support.processes import Service, json_lines
from tests.support.records import change, event_id

GRANTS = {
    "alice": 'grants = [{ workspace = "prod" }]',
    "bob": 'grants = [{ workspace = "staging", types = ["host"] }]',
    "ops": "all = true",
}


def policy_text(grants):
    """A principal's token is its name followed by `-token`."""
    return '[workspaces]\nprod-eu = "prod"\n' + "".join(
        f'[principals.{name}]\ntokens = ["sha256:{sha256(f"{name}-token".encode()).hexdigest()}"]\n{text}\n'
        for name, text in grants.items()
    )


def _replace(path, text):
    """Whole, since on a busy machine a running service could otherwise read the file while it is empty."""
    written = path.with_suffix(".new")
    written.write_text(text)
    written.replace(path)


class Site:
    """`tailwatch serve`."""

    command = "serve"
    source_wait = "1s"
    """Tests that share a site make its source busy, and then one of them falls silent to see a timer fire."""

    def __init__(self, folder, *, top="", http="", more="", keepalive="200ms", tls=None):
        self.folder, self._tls = folder, tls
        self.config, self.policy = folder / "tailwatch.toml", folder / "policy.toml"
        self.services, self.urls, self._keepalive = [], [], keepalive
        self._top, self._http, self._logs = top, http, 0
        self.set_grants()
        self.configure(more)

    def configure(self, more=""):
        _replace(
            self.config,
            f"""
            policy = "policy.toml"
            shards = 2
            source_wait = "{self.source_wait}"
            {self._top}
            [http]
            listen = "127.0.0.1:0"
            keepalive = "{self._keepalive}"
            {self._http}
            [sinks.file]
            type = "file"
            path = "alerts.jsonl"
            principals = ["alice", "ops"]
            {self._host_settings()}
            {more}
            """,
        )

    def set_grants(self, **changed):
        self.grants = {name: text for name, text in (GRANTS | changed).items() if text is not None}
        _replace(self.policy, policy_text(self.grants))

    def start(self, count=1, **variables):
        self.services = [self._start(number, variables) for number in range(count)]
        self.urls = [
            service.until(lambda s=service: re.search(r"listening on (\S+)", s.log))[1]
            for service in self.services
        ]
        for number, service in enumerate(self.services):
            service.until(self.api(None, number).is_ready)
        return self

    def restart(self, **variables):
        for service in self.services:
            assert service.stop() == 0
        return self.start(len(self.services), **variables)

    def api(self, principal, number=0, token=None):
        """`number` picks the worker."""
        return Api(
            self.urls[number % len(self.urls)], token or (principal and f"{principal}-token"), self._tls
        )

    def send(self, *records):
        """Returns once every worker has them."""
        self.api("ops").append(*records)

    def until(self, look):
        return self.services[0].until(look)

    def until_logged(self, text, times=1):
        for service in self.services:
            service.until_logged(text, times)

    def alerts(self):
        path = self.folder / "alerts.jsonl"
        return json_lines(path.read_text().rpartition("\n")[0]) if path.exists() else []

    def audit(self):
        return [
            line
            for path in sorted(self.folder.glob("var-0/audit/*"))
            for line in json_lines(path.read_text())
        ]

    def everything_stored(self):
        """All the bytes that it has written anywhere."""
        paths = [*self.folder.glob("var-*/**/*"), *self.folder.glob("*.log"), *self.folder.glob("*.jsonl")]
        return b"".join(path.read_bytes() for path in paths if path.is_file())

    def close(self):
        for service in self.services:
            service.kill()

    def _host_settings(self):
        return ""

    def _start(self, number, variables):
        self._logs += 1
        arguments, log = [self.command, "--config", self.config], self.folder / f"{self._logs}.log"
        return Service(arguments, log, TAILWATCH_DATA_DIR=f"var-{number}", **variables)


class KafkaSite(Site):
    """`tailwatch worker`, two of them unless asked otherwise."""

    command = "worker"

    def __init__(self, folder, topics, **options):
        self.topics, self.prefix = topics, f"t{uuid4().hex[:12]}"
        self.source = f"{self.prefix}-outbox"
        topics.create(self.source)
        super().__init__(folder, **options)

    def start(self, count=2, **variables):
        super().start(count, **variables)
        self.until(self._duties_are_shared_out)
        self.send()
        return self

    def send(self, *records):
        marker = change(f"marker-{uuid4()}", workspace="markers", operation="deleted", time=wall_clock())
        self.topics.send(self.source, [*records, marker])
        found = asking("from events | where eventId = $id", parameters={"id": event_id(marker)})
        for number, service in enumerate(self.services):
            service.until(
                lambda n=number: self.api("ops", n).request("POST", "/v1/query", found).body.get("rows")
            )

    def audit(self):
        return json_lines(b"\n".join(record.value for record in self.topics.read(f"{self.prefix}.audit")))

    def everything_stored(self):
        names = [name for name in self.topics.names() if name.startswith(f"{self.prefix}.")]
        kept = (record.value or b"" for name in names for record in self.topics.read(name))
        return super().everything_stored() + b"".join(kept)

    def _duties_are_shared_out(self):
        """A shard that moves to a worker which has just joined takes a moment to run there."""
        owners = self.api("ops").request("GET", "/v1/status").body.get("owners", {})
        return set(owners.values()) == set(self.urls)

    def _host_settings(self):
        return f"""
            [kafka]
            brokers = ["{self.topics.address}"]
            source_topics = ["{self.source}"]
            prefix = "{self.prefix}"
            session_timeout = "6s"
        """
