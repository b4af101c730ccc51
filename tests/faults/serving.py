"""The same workload and checker for `tailwatch serve`, whose source is what POST /v1/events acknowledged."""

import threading
import time
from collections import Counter
from contextlib import closing
from functools import partial
from http.client import HTTPException
from random import Random

from msgspec.structs import replace

from tailwatch.files.dump import dump_line
from tailwatch.tables.log.replica import Replica
from tests.faults import faults
from tests.faults.changing import Changes, untruths
from tests.faults.checker import still_firing
from tests.faults.history import History, Written
from tests.faults.launched import Launched, happens
from tests.faults.overseer import Overseer, StuckError
from tests.faults.pager import Pager
from tests.faults.workload import HORIZON, Traffic, write_configuration
from tests.support.api import Api, free_port
from tests.support.processes import json_lines
from tests.support.records import event_id

_STEPS = (
    "replica: before a write",
    "replica: after a write",
    "shard: before the local write",
    "shard: after the local write",
    "sink: before its cursor moves",
)


def _then_kill(change, logged, overseer, random, serve):
    """The kill comes while its sinks are being told the difference, or just before."""
    since = len(serve.lines)
    change(overseer.changes, random)
    is_taken_up = serve.logs(logged, since)
    time.sleep(random.uniform(0, 0.6))
    overseer.end(serve)
    serve.start()
    return is_taken_up


FAULTS = {
    "rules are edited, then kill -9": partial(_then_kill, Changes.edit, "reloaded the configuration"),
    "grants change, then kill -9": partial(_then_kill, Changes.change_grants, "reloaded the policy"),
    "kill -9 at a random moment": faults.kill,
    **{f"kill -9, {step}": partial(faults.kill_at, step) for step in _STEPS},
    "disk full": faults.fill_disk,
    "clock jumps ahead": partial(faults.jump_clock, 1),
    "clock jumps back": partial(faults.jump_clock, -1),
}


class Client:
    """It sends a request again until it is acknowledged, and never after."""

    def __init__(self, url, traffic):
        self.acknowledged = []
        self.refusals = Counter()
        self._api, self._traffic = Api(url, "ops-token"), traffic
        self._is_flowing, self._is_closed = True, False
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def gets_through(self):
        before = len(self.acknowledged)
        return happens(lambda: len(self.acknowledged) > before)

    def finish(self):
        self._is_flowing = False
        return happens(lambda: not self._thread.is_alive())

    def close(self):
        self._is_flowing, self._is_closed = False, True

    def _run(self):
        while self._is_flowing:
            self._post([self._traffic.next() for _ in range(3)])
            time.sleep(0.05)
        self._post(self._traffic.delete_all())

    def _post(self, records):
        first = len(self.acknowledged)
        records = [
            replace(each, topic="outbox", partition=0, offset=n) for n, each in enumerate(records, first)
        ]
        while not self._is_closed:
            try:
                answer = self._api.request("POST", "/v1/events", b"".join(map(dump_line, records)))
            except (OSError, HTTPException, ValueError):
                pass
            else:
                if answer.status == 200:
                    self.acknowledged += (Written(0, each.offset, event_id(each)) for each in records)
                    return
                self.refusals[answer.status, answer.body["error"]["message"]] += 1
            time.sleep(0.05)


def run_serve(folder, seed, rounds, plant=None):
    """Each round has each fault once. Returns the counts, the history, and what went wrong on the way."""
    counts, random, overseer, traffic = Counter(), Random(seed), Overseer(), Traffic(seed, partitions=1)
    address = f"127.0.0.1:{free_port()}"
    with closing(Pager().start()) as pager:
        config = write_configuration(folder, address, 'type = "file"\npath = "alerts.jsonl"', pager.url)
        changes = overseer.changes = Changes(config, pager.url)
        with (
            closing(Launched("serve", "serve", config, plant)) as serve,
            closing(Client(f"http://{address}", traffic)) as client,
        ):
            serve.start()
            for name in [name for _ in range(rounds) for name in random.sample(list(FAULTS), len(FAULTS))]:
                if not client.gets_through():
                    raise StuckError(f"serve takes no events: {serve.lines[-3:]}")
                counts[name] += FAULTS[name](overseer, random, serve)
            if not client.finish():
                raise StuckError(f"serve takes no events: {serve.lines[-3:]}")
            time.sleep(HORIZON / 1000)
            happens(lambda: not still_firing(pager.pages()))
            happens(lambda: not any(untruths(changes.terms, pager.pages())))
            overseer.leave(serve)
            with closing(Replica(serve.data_dir / "replica", "process")) as replica:
                log = [packed for _, packed in replica.database["log"].scan(b"")]
                rejected = [(0, letter.record.offset) for letter in replica.letters.starting_at(0)]
    deliveries = json_lines((folder / "alerts.jsonl").read_text())
    parts = traffic.facts, client.acknowledged, log, rejected, deliveries, pager.pages(), changes.terms
    return dict(counts), History(*parts, has_every_batch=False), overseer.mishaps
