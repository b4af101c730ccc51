"""A schema registry, written from the documentation of Confluent's API: the two routes that tests need.

With TEST_SCHEMA_REGISTRY set to the URL of a real one, requests go on to that.
"""

import json
import os
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO
from threading import Thread
from uuid import uuid4

import fastavro
import httpx


class Registry(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.is_away, self.schemas = f"http://127.0.0.1:{self.server_port}", False, []
        self.real = os.environ.get("TEST_SCHEMA_REGISTRY")
        Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def writer(self, schema):
        """Register a schema, and return a function that writes a datum of it in the wire format."""
        body = {"schema": json.dumps(schema)}
        number = httpx.post(f"{self.url}/subjects/{uuid4()}/versions", json=body, timeout=60).json()["id"]

        def write(datum):
            stream = BytesIO()
            fastavro.schemaless_writer(stream, schema, datum)
            return number.to_bytes(5) + stream.getvalue()

        return write

    def answer(self, method, path, body):
        if self.is_away:
            return 503, {}
        if self.real:
            response = httpx.request(method, self.real + path, json=body, timeout=60)
            return response.status_code, response.json()
        if method == "POST":
            self.schemas.append(body)
            return 200, {"id": len(self.schemas)}
        if not (found := re.fullmatch(r"/schemas/ids/(\d+)", path)):
            return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}
        if 0 < int(found[1]) <= len(self.schemas):
            return 200, self.schemas[int(found[1]) - 1]
        return 404, {"error_code": 40403, "message": "Schema not found"}

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        status, answer = self.server.answer(self.command, self.path, body)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass
