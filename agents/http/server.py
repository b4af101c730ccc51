"""Listen, route, and answer the probes."""

import logging
import resource
import socket
from contextlib import suppress

from aiohttp import web
from aiohttp.typedefs import Handler

from agents.config.endpoints import is_loopback
from agents.host.base import Host
from agents.http.call import Shared
from agents.http.errors import Refusal, error_response, json_response
from agents.http.front_door import FrontDoor
from agents.http.openapi import document
from agents.http.route import Route
from agents.http.table import ROUTES
from pipeline.errors import TailwatchError

_STOP_SECONDS = 1
_IDLE_SECONDS = 75
log = logging.getLogger(__name__)


class Server:
    def __init__(self, host: Host) -> None:
        self._host, self._http = host, host.node.settings.http
        self._shared = Shared(host)
        self._front_door = FrontDoor(self._shared)
        app = web.Application(middlewares=[_errors_as_json])
        app.on_response_prepare.append(_add_headers)
        app.router.add_get("/healthz", self._health)
        app.router.add_get("/readyz", self._readiness)
        for path in ("/openapi.json", "/v1/openapi.json"):
            app.router.add_get(path, self._openapi)
        for route in ROUTES:
            app.router.add_route(
                route.method, route.path.replace("{name}", "{name:[^/]+}"), self._handler(route)
            )
        self._runner = web.AppRunner(
            app,
            access_log=None,
            handler_cancellation=True,
            shutdown_timeout=_STOP_SECONDS,
            keepalive_timeout=_IDLE_SECONDS,
        )
        self.port = 0

    @property
    def url(self) -> str:
        return f"{self._scheme}://{self._http.listen.rpartition(':')[0]}:{self.port}"

    @property
    def advertised_url(self) -> str:
        if self._http.advertise:
            return f"{self._scheme}://{self._http.advertise}"
        everywhere = self._http.listen.rpartition(":")[0] in ("0.0.0.0", "[::]")
        return f"{self._scheme}://{socket.gethostname()}:{self.port}" if everywhere else self.url

    async def start(self) -> None:
        _allow_many_sockets()
        address, _, port = self._http.listen.rpartition(":")
        await self._runner.setup()
        site = web.TCPSite(
            self._runner,
            address.strip("[]"),
            int(port),
            ssl_context=self._http.server_context(),
            backlog=2048,
        )
        try:
            await site.start()
        except OSError as error:
            message = f"cannot listen on {self._http.listen}: {error.strerror}; set http.listen"
            raise TailwatchError("invalid_parameter", message) from None
        self.port = self._runner.addresses[0][1]
        log.info("listening on %s", self.url)
        if not (self._http.cert_file or is_loopback(address)):
            log.warning(
                "tokens cross the network in plain text; set http.cert_file, or end TLS in front of this"
            )

    async def stop(self) -> None:
        """Streams just end. Their readers resume by cursor, here or on another worker."""
        if not self._shared.stopping:
            self._shared.stopping = True
            self._host.node.listeners.wake_all()
            await self._runner.cleanup()

    @property
    def _scheme(self) -> str:
        return "https" if self._http.cert_file else "http"

    def _handler(self, route: Route) -> Handler:
        async def handle(request: web.Request) -> web.StreamResponse:
            return await self._front_door.handle(route, request)

        return handle

    async def _health(self, _: web.Request) -> web.Response:
        return json_response({"status": "alive"})

    async def _readiness(self, _: web.Request) -> web.Response:
        reason = self._host.unready()
        return json_response({"status": reason or "ready"}, 503 if reason else 200)

    async def _openapi(self, _: web.Request) -> web.Response:
        return json_response(document())


@web.middleware
async def _errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPNotFound:
        return error_response(TailwatchError("not_found", "there is no such route; see /openapi.json"))
    except web.HTTPMethodNotAllowed as error:
        response = error_response(Refusal(405, "unsupported_capability", "this route takes another method"))
        response.headers["Allow"] = error.headers["Allow"]
        return response


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(
        {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff", "Server": "tailwatch"}
    )


def _allow_many_sockets() -> None:
    """The usual soft limit of 1,024 open files would be the limit on streams."""
    with suppress(ValueError, OSError):
        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
