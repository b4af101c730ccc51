"""`tailwatch mcp`: serve MCP over stdio, as a client of the API."""

from pathlib import Path

from tailwatch.cli.support.credentials import token_from
from tailwatch.cli.support.options import refusal
from tailwatch.client import ApiError, Client

_RETRY_SECONDS = 5


def run_mcp(url: list[str], token: str | None, token_file: Path | None, ca_file: Path | None) -> None:
    try:
        from tailwatch.mcp.server import make_server
    except ImportError as error:
        if (error.name or "").partition(".")[0] != "mcp":
            raise
        raise refusal(
            'this needs the extra tailwatch[mcp], with MCP 2; in a clone, run: uv tool install ".[mcp]"'
        ) from None
    try:
        client = Client(url, token_from(token, token_file), ca_file=ca_file, retry_for=_RETRY_SECONDS)
    except ApiError as error:
        raise refusal(error.message) from None
    make_server(client).run("stdio")
