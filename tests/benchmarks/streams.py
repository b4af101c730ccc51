"""Many open streams on one worker: alone, beside readers that have stalled, and beside long replays."""

import asyncio
import json
import os
import re
import socket
import time
from contextlib import closing
from itertools import count, islice
from pathlib import Path
from statistics import quantiles
from urllib.parse import urlsplit

from tailwatch.pipeline.basics.times import HOUR
from tailwatch.runtime.clock import wall_clock
from tailwatch.tools.traffic.generator import Traffic
from tests.benchmarks import report
from tests.benchmarks.checking import BenchmarkError
from tests.support.broker import running_broker
from tests.support.kafka.local import AS_IN_PRODUCTION
from tests.support.records import change
from tests.support.site import KafkaSite
from tests.support.topics import Topics

STREAMS_EACH = 10
EVENTS_A_SECOND = 200
STALLED, REPLAYS = 50, 5
_SENDS_A_SECOND = 20
_PATIENCE_SECONDS = 60
_TAIL = "from events | where resource.data.n is not null | project resource.data.n as n"
_NUMBER = re.compile(rb'"row":\{"n":(\d+)\}')


class Reader(asyncio.Protocol):
    """HTTP/1.0, so that the stream comes without chunks, and as cheaply as can be: it shares the machine."""

    def __init__(self, principal, query, start, stalls=False):
        body = json.dumps({"query": query, "start": start})
        head = f"POST /v1/subscribe HTTP/1.0\r\nAuthorization: Bearer {principal}-token\r\n"
        head += f"Content-Length: {len(body)}"
        self._request, self._stalls, self._rest = f"{head}\r\n\r\n{body}".encode(), stalls, b""
        self.caught_up, self.deliveries, self.arrivals = False, 0, []

    async def connect(self, url):
        connection = socket.socket()
        if self._stalls:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        connection.connect((urlsplit(url).hostname, urlsplit(url).port))
        self.transport, _ = await asyncio.get_running_loop().create_connection(lambda: self, sock=connection)
        self.transport.write(self._request)
        if self._stalls:
            self.transport.pause_reading()
        return self

    def data_received(self, data):
        whole, _, self._rest = (self._rest + data).rpartition(b"\n\n")
        now = time.monotonic()
        self.caught_up |= b"event: caught_up" in whole
        self.deliveries += whole.count(b"event: delivery")
        self.arrivals += [(int(number), now) for number in _NUMBER.findall(whole)]


def run(folder, streams, history, seconds):
    principals = [f"p{number}" for number in range(max(1, streams // STREAMS_EACH))]
    with (
        running_broker(AS_IN_PRODUCTION) as broker,
        closing(Topics(broker.address)) as topics,
        closing(KafkaSite(folder, topics, keepalive="15s")) as site,
    ):
        site.set_grants(**{name: f'grants = [{{ workspace = "{name}" }}]' for name in principals})
        report.progress(f"writing {history:,} records of history")
        traffic = iter(
            Traffic(1, history, start=wall_clock() - HOUR, rate=max(history / 1800, 1), linked=False)
        )
        for _ in range(0, history, 1000):
            topics.send(site.source, list(islice(traffic, 1000)))
        rows = asyncio.run(_measure(site.start(1), principals, seconds))
    headings = ["beside them", "deliveries", "p50 ms", "p99 ms", "worker CPU", "MiB at half", "MiB at end"]
    report.table([*headings, "replayed/s"], rows, text_columns=1)
    print(
        f"{len(principals) * STREAMS_EACH:,} streams, {EVENTS_A_SECOND} events a second, {seconds} s a row."
    )
    print("Every stream got each of its events once, in order.")


async def _measure(site, principals, seconds):
    url, numbers = site.urls[0], count()
    tails = {
        name: [await Reader(name, _TAIL, "now").connect(url) for _ in range(STREAMS_EACH)]
        for name in principals
    }
    await _until(lambda: all(reader.caught_up for readers in tails.values() for reader in readers))
    rows = []
    for name, stalled, replays in (
        ("nothing", 0, 0),
        (f"{STALLED} stalled", STALLED, 0),
        (f"and {REPLAYS} replays", 0, REPLAYS),
    ):
        report.progress(f"streams beside {name}")
        for _ in range(stalled):
            await Reader("ops", "from events", "earliest", stalls=True).connect(url)
        replaying = [
            await Reader("ops", "from events | project eventId", "earliest").connect(url)
            for _ in range(replays)
        ]
        figures = await _phase(site, tails, numbers, seconds)
        replayed = sum(reader.deliveries for reader in replaying)
        rows.append([name, *figures, f"{replayed / seconds:,.0f}" if replays else "-"])
    return rows


async def _phase(site, tails, numbers, seconds):
    process = Path("/proc", str(site.services[0].process.pid))
    principals, sent_at, expected = list(tails), {}, {name: [] for name in tails}
    began, cpu, memory = time.monotonic(), _cpu_seconds(process), []
    for turn in range(1, seconds * _SENDS_A_SECOND + 1):
        records = []
        for number in islice(numbers, EVENTS_A_SECOND // _SENDS_A_SECOND):
            workspace = principals[number % len(principals)]
            records.append(change(f"host-{number % 1000}", {"n": number}, workspace=workspace))
            expected[workspace].append(number)
            sent_at[number] = time.monotonic()
        await asyncio.to_thread(site.topics.send, site.source, records)
        await asyncio.sleep(began + turn / _SENDS_A_SECOND - time.monotonic())
        memory.append(int(re.search(r"VmRSS:\s*(\d+)", (process / "status").read_text())[1]) * 1024)
    share = (_cpu_seconds(process) - cpu) / (time.monotonic() - began)

    readers = [(reader, expected[name]) for name in tails for reader in tails[name]]
    await _until(lambda: all(len(reader.arrivals) >= len(wanted) for reader, wanted in readers))
    delays = []
    for reader, wanted in readers:
        if [number for number, _ in reader.arrivals] != wanted:
            raise BenchmarkError("a stream got other events than its own")
        delays += [1000 * (arrived - sent_at[number]) for number, arrived in reader.arrivals]
        reader.arrivals.clear()
    cuts = quantiles(delays, n=100)
    sizes = [report.mebibytes(memory[at]) for at in (len(memory) // 2, -1)]
    return [f"{len(delays):,}", f"{cuts[49]:.0f}", f"{cuts[98]:.0f}", f"{share:.0%}", *sizes]


async def _until(look):
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not look():
        if time.monotonic() > deadline:
            raise BenchmarkError("some streams never got all that they should")
        await asyncio.sleep(0.05)


def _cpu_seconds(process):
    user, system = (process / "stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
