"""The HTTP server: its ports, its routes and its probes."""

import asyncio
import fcntl
import logging
import os
import resource
import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial

from aiohttp import web
from aiohttp.typedefs import Handler

from tailwatch.agents.host.base import Host
from tailwatch.agents.host.peer_proof import has_proof
from tailwatch.api.fair_site import FairSite
from tailwatch.api.handling.errors import Refusal, error_response, json_response
from tailwatch.api.handling.front_door import FrontDoor
from tailwatch.api.handling.shared import Shared
from tailwatch.api.openapi import document
from tailwatch.api.routes.status import answer_peer
from tailwatch.api.table import ROUTES
from tailwatch.config.endpoints import is_loopback
from tailwatch.console.site import PATH, Demo, add_console
from tailwatch.monitoring.examination import examine
from tailwatch.monitoring.exposition import metrics_response
from tailwatch.monitoring.heartbeat import send_heartbeats
from tailwatch.monitoring.probes import not_ready, watch_progress
from tailwatch.monitoring.survey import REPORT_PATH
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.runtime.scheduler import Scheduler

_STOP_SECONDS = 1
_IDLE_SECONDS = 75
_EXPECTED_FILES = 16_384
log = logging.getLogger(__name__)


class Server:
    """Serves the API and the console of one host, and its metrics on a port of their own."""

    def __init__(self, host: Host, demo: Demo | None = None) -> None:
        self._host, self._http = host, host.node.settings.http
        self._shared = Shared(host)
        self._front_door = FrontDoor(self._shared)
        app = self._app_with_probes()
        app.router.add_get(REPORT_PATH, partial(self._for_peers, partial(answer_peer, self._shared)))
        for path, handler in host.peer_routes().items():
            app.router.add_get(path, partial(self._for_peers, handler))
        for path in ("/openapi.json", "/v1/openapi.json"):
            app.router.add_get(path, self._openapi)
        for route in ROUTES:
            app.router.add_route(
                route.method,
                route.path.replace("{name}", "{name:[^/]+}"),
                partial(self._front_door.handle, route),
            )
        if self._http.console:
            add_console(app, demo)
        self._runner = runner_for(app)
        self.port = int(self._http.listen.rpartition(":")[2])
        # A sink may need the URL for a link before the server has started.
        if self.port or self._http.advertise:
            host.vitals.url = self.advertised_url

    @property
    def url(self) -> str:
        return f"{self._scheme}://{self._http.listen.rpartition(':')[0]}:{self.port}"

    @property
    def console_url(self) -> str:
        return self.url + PATH

    @property
    def advertised_url(self) -> str:
        if self._http.advertise:
            return f"{self._scheme}://{self._http.advertise}"
        everywhere = self._http.listen.rpartition(":")[0] in ("0.0.0.0", "[::]")
        return f"{self._scheme}://{socket.gethostname()}:{self.port}" if everywhere else self.url

    async def start(self) -> None:
        _allow_many_sockets()
        self.port = await listen_on(
            self._runner,
            self._http.listen,
            "http.listen",
            self._http.server_context(),
            self._host.node.scheduler,
        )
        self._host.vitals.url = self.advertised_url
        log.info("listening on %s", self.url)
        if self._http.console:
            log.info("the console is at %s", self.console_url)
        if not (self._http.cert_file or is_loopback(self._http.listen.rpartition(":")[0])):
            log.warning(
                "tokens cross the network in plain text; set http.cert_file, or end TLS in front of this"
            )

    async def stop(self) -> None:
        """Streams end without an error. Their readers resume by cursor, here or on another worker."""
        if not self._shared.stopping:
            self._shared.stopping = True
            self._host.node.listeners.wake_all()
            await self._runner.cleanup()

    @asynccontextmanager
    async def monitored(self) -> AsyncIterator[None]:
        """Runs the watchdog, the heartbeats and the metrics port.

        These outlast the API, so that the probes can report that the process is stopping.
        """
        app = self._app_with_probes()
        app.router.add_get("/metrics", self._metrics)
        runner = runner_for(app)
        try:
            if listen := self._host.node.settings.metrics.listen:
                port = await listen_on(runner, listen, "metrics.listen", None, self._host.node.scheduler)
                log.info("metrics and probes are at http://%s:%d", listen.rpartition(":")[0], port)
            async with asyncio.TaskGroup() as group:
                chores = (watch_progress(self._host), send_heartbeats(self._shared))
                tasks = [group.create_task(chore) for chore in chores]
                yield
                for task in tasks:
                    task.cancel()
        finally:
            await runner.cleanup()

    def _app_with_probes(self) -> web.Application:
        app = web.Application(middlewares=[_errors_as_json])
        app.on_response_prepare.append(_add_headers)
        app.router.add_get("/healthz", self._health)
        app.router.add_get("/readyz", self._readiness)
        return app

    @property
    def _scheme(self) -> str:
        return "https" if self._http.cert_file else "http"

    async def _for_peers(self, handler: Handler, request: web.Request) -> web.StreamResponse:
        """These routes take no token, but only the proof of another worker."""
        if not has_proof(self._host.node.replica.head.key, request.headers):
            return error_response(
                TailwatchError("permission_denied", "this is for other workers of this log")
            )
        return await handler(request)

    async def _health(self, _: web.Request) -> web.Response:
        if wedged := self._host.vitals.wedged:
            return json_response({"status": f"no progress in {', '.join(wedged)}"}, 503)
        return json_response({"status": "alive"})

    async def _readiness(self, _: web.Request) -> web.Response:
        reason = not_ready(self._shared)
        return json_response({"status": reason or "ready"}, 503 if reason else 200)

    async def _metrics(self, _: web.Request) -> web.Response:
        return metrics_response(await examine(self._shared))

    async def _openapi(self, _: web.Request) -> web.Response:
        return json_response(document())


def runner_for(app: web.Application) -> web.AppRunner:
    return web.AppRunner(
        app,
        access_log=None,
        handler_cancellation=True,
        shutdown_timeout=_STOP_SECONDS,
        keepalive_timeout=_IDLE_SECONDS,
    )


async def listen_on(
    runner: web.AppRunner, listen: str, setting: str, tls: ssl.SSLContext | None, scheduler: Scheduler
) -> int:
    """Starts listening, and returns the port. An error tells the operator to change `setting`."""
    address, _, port = listen.rpartition(":")
    await runner.setup()
    site = FairSite(runner, address.strip("[]"), int(port), tls, scheduler)
    try:
        await site.start()
    except OSError as error:
        message = f"cannot listen on {listen}: {error.strerror}; set {setting}"
        raise TailwatchError("invalid_parameter", message) from None
    return site.port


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
    """Raise the limit on open files, since the usual 1,024 would also limit the number of streams.

    Also make the kernel's table of them large now. Linux doubles it on demand, and each time stalls a process
    with threads for 10 to 20 ms, which a burst of connections would pass on to everyone's alerts.
    """
    with suppress(ValueError, OSError):
        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
        with socket.socket() as spare:
            os.close(fcntl.fcntl(spare, fcntl.F_DUPFD_CLOEXEC, min(hard, _EXPECTED_FILES) - 1))
