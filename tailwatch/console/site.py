"""Serve the console's static files. They hold no user's data, so they need no token."""

import tomllib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
from aiohttp import web

PATH = "/console/"
RECIPES = Path(__file__).with_name("recipes.toml")

Demo = Callable[[web.Request], Any]
"""Gives the demo's principals and tour for a request, or None if the request may not have them."""

_STATIC = Path(__file__).with_name("static")
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
}


def add_console(app: web.Application, demo: Demo | None) -> None:
    async def redirect(_: web.Request) -> web.Response:
        # The address is relative, so that it works behind a proxy's path prefix.
        return web.Response(status=302, headers={"Location": PATH.lstrip("/")})

    async def site(request: web.Request) -> web.Response:
        body = {"recipes": _recipes(), "demo": demo(request) if demo else None}
        return _response(msgspec.json.encode(body), "application/json")

    app.router.add_get("/", redirect)
    app.router.add_get(PATH.rstrip("/"), redirect)
    app.router.add_get(f"{PATH}site.json", site)
    app.router.add_get(PATH + "{name:.*}", _file)


async def _file(request: web.Request) -> web.Response:
    found = _files().get(request.match_info["name"] or "index.html")
    if found is None:
        raise web.HTTPNotFound
    return _response(*found)


def _response(body: bytes, content_type: str) -> web.Response:
    return web.Response(body=body, content_type=content_type, charset="utf-8", headers=_HEADERS)


@cache
def _files() -> dict[str, tuple[bytes, str]]:
    """Load all files once. A requested name is only looked up here, and is never joined to a path."""
    return {
        path.relative_to(_STATIC).as_posix(): (path.read_bytes(), _TYPES[path.suffix])
        for path in _STATIC.rglob("*")
        if path.suffix in _TYPES
    }


@cache
def _recipes() -> Any:
    return tomllib.loads(RECIPES.read_text(encoding="utf-8"))["recipes"]
