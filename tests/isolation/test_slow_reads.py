"""On a slow machine one read of the log can take a whole step. The step must still use what it has read."""

from contextlib import closing

import pytest

from tailwatch.pipeline.access.grants import EVERYTHING
from tailwatch.pipeline.ad_hoc.cursors import PageMark
from tailwatch.pipeline.ad_hoc.feed import Feed, starting_at
from tailwatch.pipeline.ad_hoc.one_off import OneOff
from tailwatch.pipeline.language.programs.compiler import compile_query
from tailwatch.pipeline.subscriptions.allowance import STEP_SECONDS
from tests.isolation.test_operators import own, report
from tests.properties.in_memory import MemoryState
from tests.properties.on_disk import DiskHost

HOSTS, FEW_READS = 2000, 20
EVENTS, VIEW = "from events | project eventId", "from resources | project resource.id"


@pytest.fixture
def host(tmp_path):
    with closing(DiskHost(tmp_path)) as host:
        yield host


@pytest.fixture
def reads(host, monkeypatch):
    """Fills the log, and lists its reads. Each takes longer than a step, and nothing else takes time."""
    host.begin()
    host.append([report(n) for n in range(HOSTS)])
    made = []

    def slowly(read):
        def call(*arguments):
            made.append(arguments)
            host.now += 1.5 * STEP_SECONDS
            return read(*arguments)

        return call

    for name in ("read_in", "snapshot"):
        monkeypatch.setattr(host.replica, name, slowly(getattr(host.replica, name)))
    return made


@pytest.mark.parametrize(("query", "start"), [(EVENTS, "earliest"), (VIEW, "now")])
def test_a_durable_subscription_catches_up(host, reads, query, start):
    host.configure([own("a", query, start=start)])
    host.catch_up()

    assert len(host.deliveries["a"]) == HOSTS and len(reads) < FEW_READS


@pytest.mark.parametrize(("query", "position"), [(EVENTS, 0), (VIEW, HOSTS)])
def test_a_stream_catches_up(host, reads, query, position):
    log, program, deliveries = host.replica, compile_query(query), []
    mark = starting_at(log, program, position, b"i")
    feed = Feed(log, MemoryState(), b"f", program, EVERYTHING, mark, lambda: host.now)
    while feed.has_work:
        deliveries += feed.step()

    assert len(deliveries) == HOSTS and len(reads) < FEW_READS


def test_a_one_off_query_ends_and_pauses_after_each_read(host, reads):
    program = compile_query("from events | window 1m | summarize count() as n", one_off=True)
    query = OneOff(
        host.replica, MemoryState(), b"q", program, EVERYTHING, PageMark(0, HOSTS), lambda: host.now
    )
    reads_at_each_pause = [len(reads) for _ in query.page(10)]

    assert 1 < len(reads) < FEW_READS
    assert reads_at_each_pause == list(range(1, len(reads) + 1))
