"""Appends race the seam while connections are cut and servers killed, and every seq still comes once."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import count
from random import Random

import pytest

from tailwatch.client import Client, Delivery, Keepalive
from tests.api.conftest import KEYRING
from tests.support.processes import eventually
from tests.support.proxy import Proxy
from tests.support.records import change, delete
from tests.support.site import KafkaSite
from tests.support.topics import Topics

N = "project resource.id as id, resource.data.n as n"
QUERIES = {
    "filter": f"from events | {N}",
    "top-n": f"from events | sort by resource.data.n desc | limit 3 | {N}",
    "window": "from events | window 400ms every 200ms grace 200ms | summarize count() as n",
    "pattern": "from events | match partition by resource.id a: true then b: resource.data.up within 1s"
    " grace 200ms | project a.resource.data.n, b.resource.data.n",
    "view": f"from resources | where resource.data.up | {N}",
    "held-view": f"from resources | where resource.data.up | for 100ms | {N}",
    "grouped-view": "from resources | group by resource.data.up | summarize p50(resource.data.n) as middle",
    "ranked-view": f"from resources | sort by resource.data.n desc | limit 3 | {N}",
}
KINDS = ("ad-hoc", "durable")


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr("tailwatch.client.transport._FIRST_PAUSE", 0.02)
    monkeypatch.setattr("tailwatch.client.transport._LONGEST_PAUSE", 0.3)


def open_stream(client, kind, shape, **options):
    return (
        client.subscribe(QUERIES[shape], **options)
        if kind == "ad-hoc"
        else client.deliveries(shape, **options)
    )


def essence(delivery):
    return delivery.seq, delivery.delivery_id, delivery.kind, delivery.key, delivery.row, delivery.rows


class Traffic:
    def __init__(self, rng):
        self._rng, self._numbers = rng, count()

    def some(self):
        return [self._one() for _ in range(self._rng.randint(1, 4))]

    def _one(self):
        rng, name = self._rng, f"host-{self._rng.randrange(6)}"
        if rng.random() < 0.1:
            return delete(name)
        data = {"n": next(self._numbers) + rng.randint(-5, 5), "up": rng.random() < 0.7}
        return change(name, data, workspace=rng.choice(["prod", "prod", "prod-eu", "staging"]))


def collect(stream, into):
    for delivery in stream:
        into.append(delivery)


def race(site, rng, write, upset, rounds):
    """`upset` kills something while `write` goes on."""
    traffic, direct = Traffic(rng), Client(site.urls, "alice-token")
    for shape, query in QUERIES.items():
        direct.put_subscription(shape, query, start="earliest")
    site.send(*(record for _ in range(10) for record in traffic.some()))
    got, readers, stopped = {(kind, shape): [] for kind in KINDS for shape in QUERIES}, [], []

    def keep_writing():
        while not stopped:
            write(traffic.some())
            time.sleep(0.04)

    def check_readers():
        for reader in readers:
            assert not reader.done(), reader.result()
        return True

    with ThreadPoolExecutor(len(got) + 1) as pool, ExitStack() as stack:
        stack.callback(stopped.append, True)
        proxy = stack.enter_context(Proxy(lambda: rng.choice(site.urls), lambda: rng.randint(1, 12_000)))
        writer = pool.submit(keep_writing)
        for (kind, shape), deliveries in got.items():
            stream = open_stream(Client(proxy.url, "alice-token", retry_for=90), kind, shape, silence=30)
            readers.append(pool.submit(collect, stack.enter_context(stream), deliveries))
        for number in range(rounds):
            had = {name: len(each) for name, each in got.items()}
            eventually(lambda had=had: check_readers() and all(len(got[name]) > had[name] for name in got))
            time.sleep(rng.random() / 3)
            upset(number)
        stopped.append(True)
        writer.result()
        site.send(*traffic.some())

        direct = Client(site.urls, "alice-token", retry_for=90)
        for (kind, shape), deliveries in got.items():
            with open_stream(direct, kind, shape) as stream:
                whole = []
                # Timers may still be firing, so read at least as far as the broken stream has come.
                for event in stream.events():
                    whole += [event] * isinstance(event, Delivery)
                    if stream.caught_up and len(whole) >= len(deliveries):
                        break
                    assert not isinstance(event, Keepalive) or check_readers()
            eventually(lambda a=deliveries, b=whole: check_readers() and len(a) >= len(b))
            assert [each.seq for each in whole] == list(range(1, len(whole) + 1))
            assert list(map(essence, deliveries[: len(whole)])) == list(map(essence, whole)), (kind, shape)
            assert len(whole) > 5, (kind, shape)
        assert proxy.cuts > len(got)
    assert not any("Traceback" in path.read_text() for path in site.folder.glob("*.log"))


def keeping_its_port(site):
    """A port that was let go could be taken by a stranger, so the server is found again at the same one."""
    return {"TAILWATCH_HTTP_LISTEN": site.urls[0].removeprefix("http://")}


def test_on_serve(serve):
    site = serve().start()

    def write(records):
        def is_accepted():
            try:
                return site.api("ops").append(*records)
            except (OSError, AssertionError):  # it is down; a record that is sent twice counts once
                return False

        eventually(is_accepted)

    def kill_and_start(_):
        site.close()
        site.start(**keeping_its_port(site))

    race(site, Random("serve"), write, kill_and_start, rounds=3)


@pytest.mark.kafka
def test_on_two_workers(broker, tmp_path):
    with (
        closing(Topics(broker.address)) as topics,
        closing(KafkaSite(tmp_path, topics, more=KEYRING)) as site,
    ):
        site.start()

        def kill_one(number):
            if number == 0:
                del site.urls[0]
                site.services.pop(0).kill()

        with closing(Topics(broker.address)) as writing:
            race(
                site,
                Random("workers"),
                lambda records: writing.send(site.source, records),
                kill_one,
                rounds=2,
            )
