"""`tailwatch mcp`."""

import typer

from tailwatch.cli.support.options import CaFile, TokenFile, TokenText, Urls, refusal

app = typer.Typer(rich_markup_mode=None)
_RETRY_SECONDS = 5


@app.command()
def mcp(url: Urls, token: TokenText = None, token_file: TokenFile = None, ca_file: CaFile = None) -> None:
    """Give an agent context, one-off queries and a way to propose insights: MCP over stdio.

    Example: tailwatch mcp --url http://127.0.0.1:8470 --token-file agent.token
    """
    from tailwatch.cli.support.credentials import token_from
    from tailwatch.client import ApiError, Client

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
