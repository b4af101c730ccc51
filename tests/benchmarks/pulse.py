"""A large inventory under light traffic, and how long each shard takes to deliver it."""

import threading
import time
from heapq import nlargest
from itertools import count, islice
from uuid import uuid4

from msgspec.json import encode

from tailwatch.pipeline.basics.times import format_time
from tailwatch.pipeline.decoding.records import PlainRecord
from tailwatch.pipeline.shards.shard import shard_of
from tailwatch.runtime.clock import wall_clock
from tests.benchmarks.installation import AlertFile

SHARDS = 4
LARGE_SHARD = f"shard-{shard_of('ranking', SHARDS)}"
_TOP, _LEADERS = 10, 100
_PULSE_SECONDS, _UPDATES_A_PULSE = 0.1, 10
WORKSPACES = 1000
_PULSES = list({shard_of(name, SHARDS): name for name in (f"pulse-{n}" for n in range(50))}.values())
_PULSE_QUERY = 'from events | where resource.type = "pulse" | project resource.data.run, resource.data.number'
_RANKING_QUERY = (
    'from resources | where resource.type = "host" | project resource.id as host'
    f" | sort by resource.data.score desc | limit {_TOP}"
)
SUBSCRIPTIONS = {name: ("ops", _PULSE_QUERY, ["file"]) for name in _PULSES} | {
    "ranking": ("ops", _RANKING_QUERY, ["file"])
}
"""A filter on every shard, and on one a view that keeps a state entry for every host."""


def _record(kind, name, operation, data, workspace=0):
    metadata = {"id": name, "resource_type": kind, "workspace_id": f"ws-{workspace}"}
    now = wall_clock()
    envelope = {
        "id": uuid4().hex,
        "type": f"redhat.inventory.resources.{kind}.{operation}",
        "time": format_time(now),
        "data": {"metadata": metadata, "resource_data": data},
    }
    return PlainRecord(encode(envelope), None, (), now)


def _host(number, operation, score):
    return _record("host", f"host-{number}", operation, {"score": score}, number % WORKSPACES)


def _score(number):
    """Scattered, and never the same for two hosts."""
    return number * 2_654_435_761 % 2**32


class Pulse:
    def __init__(self, topics, installation, hosts):
        self._topics, self._source, self._hosts = topics, installation.source, hosts
        self._leaders = nlargest(_LEADERS, range(hosts), key=_score)
        self._spared = set(self._leaders)
        self._file, self._run = AlertFile(installation), uuid4().hex
        self._file.read_on()
        self._sent_at, self._arrived_at = [], {name: [] for name in _PULSES}
        self._seen, self._ranking, self._failure = {}, None, None
        self._stop, self._thread = threading.Event(), threading.Thread(target=self._beat)

    def send_inventory(self):
        hosts = (_host(each, "created", _score(each)) for each in range(self._hosts))
        self._topics.load(self._source, ((0, each) for each in hosts))

    def start(self):
        """An earlier run on the same inventory has deleted some of the leaders."""
        self._topics.send(self._source, [_host(each, "updated", _score(each)) for each in self._leaders])
        self._thread.start()

    def close(self):
        self._stop.set()
        if self._thread.is_alive():
            self._thread.join()

    def resumed(self, since):
        """Seconds until every shard had delivered a pulse that was sent after this. None until then."""
        if self._failure:
            raise self._failure
        first = next((number for number, at in enumerate(self._sent_at) if at >= since), None)
        if first is None or any(len(times) <= first for times in self._arrived_at.values()):
            return None
        return max(times[first] for times in self._arrived_at.values()) - since

    def longest_delay(self, since):
        return max(
            arrived - sent
            for times in self._arrived_at.values()
            for sent, arrived in zip(self._sent_at, times, strict=False)
            if sent >= since
        )

    def delete_the_leader(self):
        """The ranking has to refill from its stored rows."""
        self._topics.send(self._source, [_host(self._leaders.pop(0), "deleted", 0)])

    def unchanged_hosts(self, workspace):
        """The score of each host of a workspace, of those that no pulse so far has touched."""
        touched = {*islice(self._others(), (len(self._sent_at) + 1) * _UPDATES_A_PULSE), *self._spared}
        numbers = range(workspace, self._hosts, WORKSPACES)
        return {f"host-{number}": _score(number) for number in numbers if number not in touched}

    def ranking_is_right(self):
        return self._ranking == [{"host": f"host-{number}"} for number in self._leaders[:_TOP]]

    def _others(self):
        return (host for step in count() if (host := step * 7919 % self._hosts) not in self._spared)

    def _beat(self):
        others = self._others()
        try:
            while not self._stop.wait(_PULSE_SECONDS):
                self._read_on()
                number = len(self._sent_at)
                updates = [_host(next(others), "updated", -number) for _ in range(_UPDATES_A_PULSE)]
                pulse = _record("pulse", "pulse", "updated", {"run": self._run, "number": number})
                self._sent_at.append(time.monotonic())
                self._topics.send(self._source, [*updates, pulse])
        except Exception as error:
            self._failure = error

    def _read_on(self):
        """Each pulse must come in its turn, and a repeat must be the same."""
        for delivery in self._file.read_on():
            assert delivery["kind"] != "notice", delivery
            if first := self._seen.get(delivery["deliveryId"]):
                assert first == delivery, f"{first} came again as {delivery}"
                continue
            self._seen[delivery["deliveryId"]] = delivery
            if delivery["subscription"] == "ranking":
                self._ranking = delivery["rows"]
            elif delivery["row"]["resource.data.run"] == self._run:
                times = self._arrived_at[delivery["subscription"]]
                assert delivery["row"]["resource.data.number"] == len(times), f"out of turn: {delivery}"
                times.append(time.monotonic())
