"""The flags of `tailwatch resume`."""

from typing import Annotated

import typer

from tailwatch.cli.support.options import (
    AsPrincipal,
    CaFile,
    PolicyFile,
    ReportAs,
    SessionWorkspace,
    TokenFile,
    TokenText,
    grants_of,
    refusal,
    text_flag,
    wants_json,
)

app = typer.Typer(
    help="Find out how an agent session can be resumed.\n\n"
    "Example: tailwatch resume describe s1 sessions.jsonl",
    rich_markup_mode=None,
)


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
    token: TokenText = None,
    token_file: TokenFile = None,
    ca_file: CaFile = None,
    policy: PolicyFile = None,
    principal: AsPrincipal = None,
    session_workspace: SessionWorkspace = None,
    format: ReportAs = None,
) -> None:
    """Say what can be done with a session on this machine, and by which command. It runs none.

    Example: tailwatch resume describe s1 --url http://127.0.0.1:8470
    """
    from tailwatch.cli.commands import resume as work
    from tailwatch.cli.support.remote import connected

    if bool(url) == bool(files):
        raise refusal("give either --url or event files")
    if url and (policy or principal or session_workspace):
        raise refusal("--policy, --as and --session-workspace are for event files")
    if files and (token or token_file or ca_file):
        raise refusal("--token, --token-file and --ca-file are for --url")
    as_json = wants_json(format)
    roots = work.roots_from(root or ())
    session, event = text_flag("SESSION", session), event and text_flag("--event", event)
    if url:
        with connected(url, token, token_file, ca_file, as_json) as client:
            status, descriptor = 0, client.describe_resume(session, event)
    else:
        workspace = session_workspace and text_flag("--session-workspace", session_workspace)
        status, descriptor = work.read(files or (), grants_of(policy, principal), workspace, session, event)
    raise typer.Exit(work.check_and_print(descriptor, roots, as_json) or status)
