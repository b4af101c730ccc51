import json
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.api.conftest import mine  # noqa: F401
from tests.support.site import Site


@pytest.fixture(scope="package")
def site(tmp_path_factory):
    """Shared, so a test keeps to resources and names of its own."""
    with closing(Site(tmp_path_factory.mktemp("site"))) as site:
        yield site.start()


@pytest.fixture
def scripted(monkeypatch):
    """Makes a server that gives these raw answers in turn, and notes the requests."""
    monkeypatch.setattr("tailwatch.client.transport._FIRST_PAUSE", 0.001)
    monkeypatch.setattr("tailwatch.client.transport._LONGEST_PAUSE", 0.002)
    servers = []

    def make(*answers):
        class Handler(BaseHTTPRequestHandler):
            def answer(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                server.requests.append((self.path, self.headers["Authorization"], json.loads(body or "null")))
                self.wfile.write(answers[min(len(server.requests), len(answers)) - 1])

            do_GET = do_POST = do_DELETE = answer

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return server

    yield make
    for server in servers:
        server.shutdown()
        server.server_close()
