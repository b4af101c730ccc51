"""The flags of `tailwatch resume`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from agents.cli.options import AsPrincipal, PolicyFile, grants_of, refusal, text_flag

app = typer.Typer(help="Find out how an agent session can be resumed.", rich_markup_mode=None)


class Format(StrEnum):
    text = "text"
    json = "json"


@app.command()
def describe(
    session: Annotated[str, typer.Argument(metavar="SESSION", help="The sessionId of its events.")],
    files: Annotated[
        list[str] | None, typer.Argument(metavar="[FILE]...", help="Event files, in place of --url.")
    ] = None,
    event: Annotated[str | None, typer.Option(metavar="ID", help="Locate this event's turn.")] = None,
    root: Annotated[
        list[str] | None,
        typer.Option(metavar="RUNTIME=DIR", help="Look here, not where the runtime would. Repeatable."),
    ] = None,
    url: Annotated[
        list[str] | None, typer.Option("--url", metavar="URL", help="The server. Repeat it to fail over.")
    ] = None,
    token: Annotated[str | None, typer.Option(metavar="TEXT", help="By default, $TAILWATCH_TOKEN.")] = None,
    token_file: Annotated[Path | None, typer.Option(metavar="FILE", help="Read the token from here.")] = None,
    ca_file: Annotated[Path | None, typer.Option(metavar="FILE", help="Trust only these, for TLS.")] = None,
    policy: PolicyFile = None,
    principal: AsPrincipal = None,
    session_workspace: Annotated[
        str | None, typer.Option(metavar="NAME", help="The workspace of agent sessions that name none.")
    ] = None,
    format: Annotated[Format | None, typer.Option(help="By default, text on a terminal.")] = None,
) -> None:
    """Say what can be done with a session on this machine, and by which command. It runs none.

    Example: tailwatch resume describe s1 --url http://127.0.0.1:8470
    """
    from agents.cli import resume_describe as work
    from agents.cli.credentials import token_from

    if bool(url) == bool(files):
        raise refusal("give either --url or event files")
    if url and (policy or principal or session_workspace):
        raise refusal("--policy, --as and --session-workspace are for event files")
    if files and (token or token_file or ca_file):
        raise refusal("--token, --token-file and --ca-file are for --url")
    as_json = format == Format.json if format else not sys.stdout.isatty()
    roots = work.roots_from(root or ())
    session, event = text_flag("SESSION", session), event and text_flag("--event", event)
    if url:
        status, descriptor = 0, work.ask(url, token_from(token, token_file), ca_file, session, event, as_json)
    else:
        workspace = session_workspace and text_flag("--session-workspace", session_workspace)
        status, descriptor = work.read(files or (), grants_of(policy, principal), workspace, session, event)
    raise typer.Exit(work.check_and_print(descriptor, roots, as_json) or status)
