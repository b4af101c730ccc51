"""Answer on the usual ports while nothing can be served, so that callers and probes learn why."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from aiohttp import web

from tailwatch.api.handling.errors import error_response, json_response
from tailwatch.api.server import listen_on, runner_for
from tailwatch.config.settings import Settings
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.runtime.scheduler import Scheduler


@asynccontextmanager
async def out_of_service(settings: Settings, reason: str) -> AsyncIterator[None]:
    async def answer(request: web.Request) -> web.Response:
        if request.path == "/healthz":  # A restart would not help.
            return json_response({"status": "alive"})
        if request.path == "/readyz":
            return json_response({"status": reason}, 503)
        return error_response(TailwatchError("unavailable", reason))

    runners = []
    try:
        for listen, tls in (
            (settings.http.listen, settings.http.server_context()),
            (settings.metrics.listen, None),
        ):
            if listen:
                app = web.Application()
                app.router.add_route("*", "/{path:.*}", answer)
                runners.append(runner_for(app))
                with suppress(TailwatchError):  # If a port is taken, the next start reports it.
                    await listen_on(runners[-1], listen, "", tls, Scheduler())
        yield
    finally:
        for runner in runners:
            await runner.cleanup()
