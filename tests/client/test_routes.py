"""The client against a real server."""

import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta
from ssl import create_default_context

import pytest
import trustme

from tailwatch.client import ApiError, CaughtUp, Client, Keepalive
from tailwatch.files.dump import dump_line
from tests.api.test_subscribe import EVENTS, IDS, numbered
from tests.support.processes import eventually
from tests.support.proxy import Proxy
from tests.support.site import Site


@pytest.fixture
def alice(site):
    return Client(site.urls[0], "alice-token")


def test_replay_then_tail_and_keepalives_move_the_cursor(site, alice, mine):
    site.send(*numbered(mine, 1))
    with alice.subscribe(IDS, {"test": mine}) as stream:
        first = next(stream)
        assert (first.row, first.phase, stream.cursor, stream.caught_up) == (
            {"n": 1},
            "replay",
            first.cursor,
            False,
        )
        next(each for each in stream.events() if isinstance(each, CaughtUp))
        keepalive = next(stream.events())
        assert stream.caught_up and keepalive == Keepalive(stream.cursor)
        site.send(*numbered(mine, 2))
        assert next(stream).phase == "live"
    assert list(stream) == []
    rest = alice.subscribe(IDS, {"test": mine}, cursor=keepalive.cursor, follow=False)
    assert [(each.seq, each.row) for each in rest] == [(2, {"n": 2})]


def test_another_thread_may_close_a_stream(alice, mine):
    with ThreadPoolExecutor() as pool, alice.subscribe(IDS, {"test": mine}) as stream:
        reading = pool.submit(list, stream)
        eventually(lambda: stream.caught_up)
    assert reading.result() == []


def test_a_reader_is_told_before_the_stream_waits(site, alice, mine):
    site.send(*numbered(mine, 1, 2, 3))
    stream, seen = alice.subscribe(IDS, {"test": mine}), []
    stream.on_drained = lambda: stream.close() if len(seen) == 3 else None
    for delivery in stream:
        seen.append(delivery.seq)
    assert seen == [1, 2, 3]


def test_a_silent_connection_is_given_up(site, mine):
    site.send(*numbered(mine, *range(10)))
    with Proxy(lambda: site.urls[0], lambda: 2500, stalls=True) as proxy:
        stream = Client(proxy.url, "alice-token").subscribe(IDS, {"test": mine}, follow=False, silence=0.3)
        assert [each.row["n"] for each in stream] == list(range(10))
        assert proxy.cuts


def test_append_query_and_explain(site, alice, mine):
    ops, records = Client(site.urls, "ops-token"), numbered(mine, *range(5))
    assert ops.append(json.loads(dump_line(each)) for each in records).events == 5
    again = ops.append(dump_line(records[0]) + b"{broken\n")
    assert (again.duplicates, [each.place for each in again.rejections]) == (1, ["body:2"])

    assert [row["n"] for row in alice.query(IDS, {"test": mine}, page_size=2, wait=30)] == list(range(5))
    plan = alice.explain(IDS, {"test": mine}, mode="batch").plan
    pages = list(ops.pages(plan, {"test": mine}, page_size=2))
    assert ([len(each.rows) for each in pages], len({each.as_of_seq for each in pages})) == ([2, 2, 1], 1)
    typed = {"test": mine, "now": datetime.now(UTC), "age": timedelta(hours=1)}
    assert len(list(alice.query(f"{EVENTS} and event.time > $now - $age", typed))) == 5
    assert alice.capabilities().principal == "alice"


@pytest.mark.parametrize("name", ["plain", "a/b ?é#%41", ".."])
def test_a_durable_subscription(site, alice, mine, name):
    made = alice.put_subscription(name, IDS, secret_parameters={"test": mine}, sinks=["file"])
    assert (made.name, made.secret_parameters) == (name, ["test"])
    assert alice.get_subscription(name) == made and made in alice.list_subscriptions()
    site.send(*numbered(mine, 1, 2))
    first, second = alice.deliveries(name, follow=False)
    assert list(alice.deliveries(name, start="now", follow=False)) == []
    with alice.deliveries(name, cursor=first.cursor) as stream:
        assert next(stream) == second
        alice.delete_subscription(name)
        with pytest.raises(ApiError, match="not_found"):
            next(stream)


def test_a_refusal_is_typed(alice):
    with pytest.raises(ApiError) as refused:
        next(alice.subscribe("from events\n| where resorce.id = 1"))
    assert (refused.value.code, refused.value.status, refused.value.span) == ("type_error", 400, (2, 9, 10))
    with pytest.raises(ApiError, match="resource_limit"):
        alice.explain("x" * 8_000_000)


def test_tls_a_withdrawn_token_and_new_grants(tmp_path):
    authority, ca_file = trustme.CA(), tmp_path / "ca.pem"
    authority.cert_pem.write_to_path(ca_file)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    with closing(
        Site(tmp_path, http='cert_file = "server.pem"', tls=create_default_context(cafile=ca_file))
    ) as site:
        site.start()
        with pytest.raises(ApiError, match="not trusted") as untrusted:
            Client(site.urls, "alice-token").capabilities()
        assert not untrusted.value.retryable

        site.send(*numbered("x", 1))
        alice = Client(site.urls, lambda: "alice-token", ca_file=ca_file)
        with alice.subscribe(IDS, {"test": "x"}) as stream:
            next(stream)
            site.set_grants(alice='grants = [{ workspace = "staging" }]')
            with pytest.raises(ApiError, match="cursor_mismatch") as changed:
                next(stream)
        site.send(*numbered("x", 2, workspace="staging"))
        with alice.subscribe(IDS, {"test": "x"}, cursor=changed.value.cursor) as stream:
            assert next(stream).row == {"n": 2}
            site.set_grants(alice=None)
            with pytest.raises(ApiError, match="permission_denied"):
                next(stream)


def test_importing_the_client_loads_nothing_of_the_server():
    code = "import sys; from tailwatch.client import Client; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "tailwatch.client" in loaded
    assert not loaded & {"faust", "rocksdict", "aiohttp", "aiokafka", "pydantic", "tailwatch.agents"}


def test_the_openapi_document_describes_every_model_and_route(site):
    document = site.api(None).ok("GET", "/openapi.json")
    schemas = document["components"]["schemas"]
    assert "last page" in schemas["Page"]["properties"]["nextCursor"]["description"]
    assert schemas["Proposal"]["properties"]["subject"]["properties"]["id"]["maxLength"] == 256
    assert all(each["summary"] for path in document["paths"].values() for each in path.values())
    assert set(re.findall(r"#/components/schemas/(\w+)", json.dumps(document))) <= schemas.keys()
