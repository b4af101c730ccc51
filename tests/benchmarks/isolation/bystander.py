"""The other tenant: it has ten resources, and is paged through the shared webhook for each of its events."""

import json
import math
import threading
import time
from contextlib import suppress
from http.client import HTTPException
from itertools import count
from typing import NamedTuple

from tailwatch.config.settings import Settings
from tailwatch.pipeline.log.entries import owned_key
from tailwatch.pipeline.shards.shard import shard_of
from tests.benchmarks.checking import BenchmarkError
from tests.benchmarks.isolation.stage import record
from tests.support.api import asking

NAME, RESOURCES = "bystander", 10
OWN_RESOURCES = "from resources | project resource.id"
_PAGE = "from events | where resource.data.pulse >= 0 | project resource.data.pulse as pulse"
_PROBE_SECONDS, _QUERY_SECONDS = 0.05, 0.5
_PATIENCE_SECONDS = 10
_SUBSCRIPTIONS = list(
    {shard_of(owned_key(NAME, f"page-{n}"), Settings().shards): f"page-{n}" for n in range(50)}.values()
)
"""One on each shard, so that it shares a shard with every offender."""


class Delays(NamedTuple):
    """Times are in seconds. What never came, or was refused, took for ever."""

    page_p50: float
    page_p99: float
    worst_health: float
    worst_query: float
    pages_missing: int


class Bystander:
    def __init__(self, stage, rate):
        """`rate` is its events a second."""
        self._rate = rate
        self._stage, self._api, self._numbers = stage, stage.api(NAME), count()
        stage.load(record(NAME, number, {}) for number in range(RESOURCES))
        for name in _SUBSCRIPTIONS:
            assert self._api.put(name, _PAGE, sinks=["shared"]).status == 201
        self._due = {next(self._numbers): 0}
        self._send(self._due)
        stage.until(lambda: math.inf not in self._page_delays())

    def watch(self, seconds):
        """Send pulses, probe and query for so long, and then wait for the pages."""
        self._due, ends, health, queries = {}, time.time() + seconds, [], []
        threads = [
            threading.Thread(target=self._pulse, args=(ends,), daemon=True),
            threading.Thread(target=_repeat, args=(self._probe, _PROBE_SECONDS, ends, health), daemon=True),
            threading.Thread(target=_repeat, args=(self._query, _QUERY_SECONDS, ends, queries), daemon=True),
        ]
        for thread in threads:
            thread.start()
        gives_up = ends + _PATIENCE_SECONDS
        for thread in threads:
            thread.join(max(0, gives_up - time.time()))
        while math.inf in (pages := self._page_delays()) and time.time() < gives_up and not self._stage.death:
            time.sleep(0.1)
        p50, p99 = (pages[math.ceil(share * len(pages)) - 1] for share in (0.5, 0.99))
        return Delays(p50, p99, max(health), max(queries), pages.count(math.inf))

    def _pulse(self, ends):
        """A delay counts from when the pulse was due, so a server that holds up the sender gains nothing."""
        began = time.time()
        times = [began + n / self._rate for n in range(math.ceil((ends - began) * self._rate))]
        self._due = {next(self._numbers): at for at in times}
        waiting = dict(self._due)
        with suppress(OSError, HTTPException):
            while waiting:
                time.sleep(max(0, min(waiting.values()) - time.time()))
                now = time.time()
                self._send([number for number, at in waiting.items() if at <= now])
                waiting = {number: at for number, at in waiting.items() if at > now}

    def _send(self, numbers):
        self._stage.send([record(NAME, each % RESOURCES, {"pulse": each}, "updated") for each in numbers])

    def _page_delays(self):
        arrivals = {name: {} for name in _SUBSCRIPTIONS}
        for request in list(self._stage.webhook.requests):
            page = json.loads(request.body)
            if page.get("principal") == NAME:
                if page["data"]["kind"] != "row":
                    raise BenchmarkError(f"the other tenant was sent {page['data']}")
                arrivals[page["subject"]].setdefault(page["data"]["row"]["pulse"], request.at)
        return sorted(
            times.get(number, math.inf) - due
            for times in arrivals.values()
            for number, due in self._due.items()
        )

    def _probe(self):
        return self._api.request("GET", "/healthz").status == 200

    def _query(self):
        return (
            len(self._api.request("POST", "/v1/query", asking(OWN_RESOURCES)).body.get("rows", ()))
            == RESOURCES
        )


def _repeat(ask, pause, ends, delays):
    while not delays or time.time() < ends:
        began = time.monotonic()
        delays.append(math.inf)
        with suppress(OSError, HTTPException):
            if ask():
                delays[-1] = time.monotonic() - began
        time.sleep(pause)
