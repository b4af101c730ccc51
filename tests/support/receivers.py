"""Real receivers of alerts, on loopback."""

import base64
import email.policy
import json
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from aiosmtpd.controller import Controller
from standardwebhooks import Webhook

from tests.support.api import Api, free_port
from tests.support.processes import eventually
from tests.support.programs import program

SECRET = "whsec_" + base64.b64encode(b"a secret of thirty-two bytes....").decode()


class Request(NamedTuple):
    at: float
    path: str
    headers: dict
    body: bytes
    status: int

    @property
    def delivery(self):
        return Webhook(SECRET).verify(self.body, self.headers)["data"]


class HttpReceiver:
    """`answer` is given each body, and returns a status, or a status and headers. It may block."""

    def __init__(self, answer=lambda body: 200):
        self.answer, self.requests, self.port, self._server = answer, [], free_port(), None
        self.url = f"http://127.0.0.1:{self.port}/hook"

    def start(self):
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                at, body = time.time(), self.rfile.read(int(self.headers.get("Content-Length", 0)))
                answer = receiver.answer(body)
                status, headers = answer if isinstance(answer, tuple) else (answer, {})
                receiver.requests.append(Request(at, self.path, dict(self.headers), body, status))
                self.send_response(status)
                for name, value in {**headers, "Content-Length": "2"}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(b"ok")

            do_GET = do_POST

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        self._server.handle_error = lambda *_: None  # a sender that has timed out, or been killed, is gone
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def taken(self):
        """The deliveries of the webhooks that it took, each verified, without repeats."""
        first = {}
        for request in self.requests:
            if request.status < 300:
                delivery = first.setdefault(request.headers["webhook-id"], request.delivery)
                assert delivery == request.delivery
        return list(first.values())

    def webhook(self, name, more=""):
        return f"""
            [sinks.{name}]
            type = "webhook"
            url = "{self.url}"
            secret = "{SECRET}"
            principals = ["alice", "bob"]
            {more}
        """

    def close(self):
        if self._server:
            self._server.shutdown()
            self._server.server_close()


class MailServer:
    def __init__(self):
        self.mail, self.port = [], free_port()
        self._controller = Controller(self, hostname="127.0.0.1", port=self.port, ready_timeout=60)
        self._controller.start()

    async def handle_DATA(self, server, session, envelope):
        self.mail.append(
            (envelope.rcpt_tos, email.message_from_bytes(envelope.content, policy=email.policy.default))
        )
        return "250 OK"

    def close(self):
        self._controller.stop()


class Alertmanager:
    """It passes every notification on to `notified`, and keeps nothing across a restart."""

    def __init__(self, folder):
        self._command = program("alertmanager", "prometheus-alertmanager")
        self._folder, self._address = folder, f"127.0.0.1:{free_port()}"
        self.url, self.notified = f"http://{self._address}", HttpReceiver().start()
        route = {"receiver": "all", "group_by": ["..."], "group_wait": "0s", "group_interval": "1s"}
        receiver = {"name": "all", "webhook_configs": [{"url": self.notified.url}]}
        (folder / "alertmanager.yml").write_text(json.dumps({"route": route, "receivers": [receiver]}))
        self.start()

    def start(self):
        options = {
            "config.file": self._folder / "alertmanager.yml",
            "storage.path": self._folder / "alertmanager",
            "web.listen-address": self._address,
            "cluster.listen-address": "",
        }
        self._process = subprocess.Popen(
            [self._command, *(f"--{name}={value}" for name, value in options.items())],
            stderr=subprocess.DEVNULL,
        )
        eventually(lambda: self.active() is not None)

    def active(self):
        try:
            return Api(self.url).ok("GET", "/api/v2/alerts")
        except OSError:
            return None

    def notifications(self):
        return [alert for request in self.notified.requests for alert in json.loads(request.body)["alerts"]]

    def stop(self):
        self._process.kill()
        self._process.wait()

    def close(self):
        self.stop()
        self.notified.close()
