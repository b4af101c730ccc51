"""The HTTP API from the outside, with nothing but the standard library."""

import json
import socket
from http.client import HTTPConnection, HTTPSConnection
from typing import NamedTuple
from urllib.parse import urlsplit

from tailwatch.files.dump import dump_line
from tests.support.processes import PATIENCE_SECONDS


class Answer(NamedTuple):
    status: int
    body: object
    headers: object

    @property
    def error(self):
        return self.status, self.body["error"]["code"]


class Sent(NamedTuple):
    """A server-sent event."""

    name: str
    id: str | None
    data: dict


class Events:
    def __init__(self, connection, response):
        self._connection, self._response = connection, response

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._response.close()
        self._connection.close()

    def __iter__(self):
        fields = {}
        for line in self._response:
            if name_and_value := line.decode().rstrip("\n"):
                fields.update([name_and_value.split(": ", 1)])
            else:
                yield Sent(fields["event"], fields.get("id"), json.loads(fields["data"]))
                fields = {}

    def until(self, name):
        """The deliveries before the next event of this name, and that event."""
        deliveries = []
        for event in self:
            if event.name == name:
                return deliveries, event
            assert event.name != "error", event
            if event.name == "delivery":
                deliveries.append(event.data)
        raise AssertionError(f"the stream ended before {name}")

    def replay(self):
        return self.until("caught_up")[0]

    def take(self, count):
        return [self.until("delivery")[1].data for _ in range(count)]


class Api:
    def __init__(self, url, token=None, tls=None):
        self.url, self.token, self._tls = url, token, tls

    def request(self, method, path, body=None, headers=None):
        connection, response = self._send(method, path, body, headers)
        try:
            assert response.getheader("Content-Type") != "text/event-stream", "it was not refused"
            text = response.read()
            return Answer(response.status, json.loads(text) if text else None, response.headers)
        finally:
            connection.close()

    def ok(self, method, path, body=None):
        answer = self.request(method, path, body)
        assert answer.status < 300, answer
        return answer.body

    def stream(self, method, path, body=None, headers=None):
        connection, response = self._send(method, path, body, headers)
        assert response.status == 200, response.read()
        return Events(connection, response)

    def subscribe(self, query, headers=None, **more):
        return self.stream("POST", "/v1/subscribe", asking(query, **more), headers)

    def deliveries(self, name, query=""):
        return self.stream("GET", f"/v1/subscriptions/{name}/deliveries{query}")

    def query(self, query, **more):
        return self.ok("POST", "/v1/query", asking(query, **more))

    def put(self, name, query, **more):
        return self.request("PUT", f"/v1/subscriptions/{name}", asking(query, **more))

    def append(self, *records):
        return self.ok("POST", "/v1/events", b"".join(map(dump_line, records)))

    def is_ready(self):
        try:
            return self.request("GET", "/readyz").status == 200
        except OSError:
            return False

    def _send(self, method, path, body, headers):
        address = urlsplit(self.url)
        if address.scheme == "https":
            connection = HTTPSConnection(address.netloc, timeout=PATIENCE_SECONDS, context=self._tls)
        else:
            connection = HTTPConnection(address.netloc, timeout=PATIENCE_SECONDS)
        authorization = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        payload = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        connection.request(method, path, payload, authorization | (headers or {}))
        return connection, connection.getresponse()


def asking(query, **more):
    return {"query": {"sessionql": query}, **more}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
