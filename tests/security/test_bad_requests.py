"""Bad input gets a clear refusal, and others are still served."""

import gzip
import socket
from collections import Counter
from contextlib import ExitStack, closing
from http.client import HTTPResponse
from urllib.parse import quote, urlsplit

import pytest

from tests.support.api import asking
from tests.support.records import change
from tests.support.site import Site

QUOTAS = "[quotas]\nstreams = 3\nqueries = 1\nrequests_per_second = 20\n"
PRINCIPALS = dict.fromkeys(["flooder", "hoarder"], 'grants = [{ workspace = "prod" }]')
MEGABYTE = 1024 * 1024


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with closing(
        Site(tmp_path_factory.mktemp("site"), more=QUOTAS, http="max_events_body = 2097152")
    ) as site:
        site.set_grants(**PRINCIPALS)
        site.start().send(change("s1", workspace="staging"))
        yield site


@pytest.fixture
def site(shared):
    yield shared
    assert len(shared.api("bob").query("from events")["rows"]) == 1
    assert "Traceback" not in shared.services[0].log


def status_of(site, line, *headers, body=b"", token=b"ops-token"):
    """The answer must come although the request may be unfinished."""
    address = urlsplit(site.urls[0])
    with socket.create_connection((address.hostname, address.port), timeout=30) as connection:
        head = [line + b" HTTP/1.1", b"Host: x", b"Authorization: Bearer " + token, *headers, b"", b""]
        connection.sendall(b"\r\n".join(head) + body)
        with HTTPResponse(connection) as response:
            response.begin()
            return response.status


@pytest.mark.parametrize("line", [b"POST /v1/query", b"PUT /v1/subscriptions/x", b"POST /v1/events"])
def test_an_oversized_body_is_refused_before_it_is_all_there(site, line):
    assert status_of(site, line, b"Content-Length: 99999999999") == 413
    chunk = b"%x\r\n%b\r\n" % (MEGABYTE, b" " * MEGABYTE)
    assert status_of(site, line, b"Transfer-Encoding: chunked", body=chunk * 3) == 413
    packed = gzip.compress(b" " * 64 * MEGABYTE, 1)
    assert (
        status_of(site, line, b"Content-Encoding: gzip", b"Content-Length: %d" % len(packed), body=packed)
        == 413
    )
    assert status_of(site, line, b"Content-Encoding: gzip", b"Content-Length: 4", body=b"junk") == 400


@pytest.mark.parametrize(
    "name",
    ["%00", "%0Abob", "%ff%fe", "%ED%A0%80", "..%2F..%2Fx", "%", "%7Bname%7D", "x" * 4000, quote("é😀")],
)
def test_odd_names(site, name):
    alice, path = site.api("alice"), f"/v1/subscriptions/{name}"
    made = alice.put(name, "from events").status
    assert made in (201, 400)
    assert site.api("bob").request("GET", path).error == (404, "not_found")
    assert alice.request("GET", path).status == (200 if made == 201 else 404)
    assert alice.request("DELETE", path).status == (204 if made == 201 else 404)


def test_odd_headers_and_targets(site):
    capabilities, body = b"GET /v1/capabilities", b'{"query": "from events"}'
    for token in (b"", b"\xff\xfe", b"a.b.c", b"x" * 4000):
        assert status_of(site, capabilities, token=token) == 401
    for header in (b"X: " + b"x" * 20_000, b"X\x00: 1", b"Content-Length: -1", b"no colon"):
        assert status_of(site, capabilities, header) in (400, 431)
    for cursor in (b"\xff\xfe", "é".encode(), b"=" * 148, b"A" * 4000):
        headers = b"Last-Event-ID: " + cursor, b"Content-Length: %d" % len(body)
        assert status_of(site, b"POST /v1/subscribe", *headers, body=body) == 409
    for target in (
        b"/v1/subscriptions/\xff",
        b"/v1/subscriptions/x/deliveries?cursor=%ff",
        b"//",
        b"/v1/\xed\xa0\x80",
    ):
        assert status_of(site, b"GET " + target) in (400, 404)
    headers = b"Content-Length: %d" % len(body)
    assert status_of(site, b"PUT /v1/subscriptions/\xff", headers, body=body) == 400


@pytest.mark.parametrize("path", ["/v1/query", "/v1/explain"])
def test_huge_and_deep_parameters(site, path):
    alice, query = site.api("alice"), "from events | where resource.data.n in $list"
    assert alice.request("POST", path, asking(query, parameters={"list": [1] * 400_000})).status == 413
    assert alice.request("POST", path, asking(query, parameters={"list": list(range(99_999))})).status < 500
    for depth in (200, 900, 100_000):
        body = b'{"query": "%b", "parameters": {"list": %b}}' % (query.encode(), b"[" * depth + b"]" * depth)
        assert 400 <= alice.request("POST", path, body).status < 500


def test_a_flood_is_refused_and_audited_as_one(site):
    for api, usual in ((site.api("flooder"), 200), (site.api("unknown"), 401)):
        statuses = Counter()
        while statuses[429] < 20 and statuses.total() < 3000:
            answer = api.request("GET", "/v1/capabilities")
            statuses[answer.status] += 1
        assert set(statuses) == {usual, 429}
        assert (answer.error, answer.headers["Retry-After"]) == ((429, "resource_limit"), "1")
        assert site.api("bob").request("GET", "/v1/capabilities").status == 200
    site.until(lambda: sum(each["count"] for each in site.audit() if each["status"] == 429) >= 40)


def test_the_quota_of_streams_is_each_principals_own(site):
    hoarder = site.api("hoarder")
    hoarder.put("mine", "from events")
    with ExitStack() as stack:
        for _ in range(3):
            stack.enter_context(hoarder.subscribe("from events"))
        assert hoarder.request("POST", "/v1/subscribe", asking("from events")).error == (
            429,
            "resource_limit",
        )
        assert hoarder.request("GET", "/v1/subscriptions/mine/deliveries").error == (429, "resource_limit")
        with site.api("bob").subscribe("from events") as stream:
            assert len(stream.replay()) == 1
    closed = asking("from events", cursor="refused only once it has a slot")
    site.until(lambda: hoarder.request("POST", "/v1/subscribe", closed).status == 409)
