"""The flags of `tailwatch query`, `explain`, `test` and `generate`."""

from pathlib import Path
from typing import Annotated

import typer

from tailwatch.cli.support import options
from tailwatch.cli.support.options import (
    AsPrincipal,
    CaFile,
    Params,
    PolicyFile,
    QueryFile,
    QueryText,
    ReportAs,
    ReportFormat,
    RowsAs,
    SessionWorkspace,
    TokenFile,
    TokenText,
    refusal,
    wants_json,
)
from tailwatch.pipeline.language.syntax.limits import DEFAULT_LIMITS, Limits

app = typer.Typer(rich_markup_mode=None)


@app.command()
def query(
    files: Annotated[
        list[str] | None, typer.Argument(metavar="FILE...", help="Event files; - is stdin.")
    ] = None,
    query: QueryText = None,
    query_file: QueryFile = None,
    param: Params = None,
    policy: PolicyFile = None,
    principal: AsPrincipal = None,
    subscriptions: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Run every subscription of a configuration, in one pass."),
    ] = None,
    sources: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Read records with the sources of a configuration.")
    ] = None,
    source: Annotated[
        str | None, typer.Option(metavar="NAME", help="The source of the values that have no topic.")
    ] = None,
    until: Annotated[
        str | None,
        typer.Option(
            metavar="TIME", help="After the last record, move the clock to this time. With --url, stop there."
        ),
    ] = None,
    session_workspace: SessionWorkspace = None,
    state_limit: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Stop the query at this many state entries.")
    ] = None,
    url: Annotated[
        list[str] | None,
        typer.Option(
            "--url", metavar="URL", help="In place of files: this server's log. Repeat to fail over."
        ),
    ] = None,
    start: Annotated[
        str | None, typer.Option(metavar="TIME", help="With --url: backtest from then, or from so long ago.")
    ] = None,
    as_of: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="With --url: give the rows as of then, so long ago, or now."),
    ] = None,
    team: Annotated[
        str | None,
        typer.Option("--principal", metavar="NAME", help="With --url: act for this team of yours."),
    ] = None,
    token: TokenText = None,
    token_file: TokenFile = None,
    ca_file: CaFile = None,
    format: RowsAs = None,
) -> None:
    """Backtest a query on files or on a server's log, or run it once on a server.

    Example: tailwatch query events.jsonl --query 'from events | where event.operation = "deleted"'
    """
    if bool(files) == bool(url):
        raise refusal("give either FILE... or --url")
    if subscriptions and any(flag is not None for flag in (query, query_file, param, principal, state_limit)):
        raise refusal(
            "--subscriptions takes the place of --query, --query-file, --param, --as and --state-limit"
        )
    for_files = {"--policy": policy, "--as": principal, "--sources": sources, "--source": source}
    for_files |= {"--session-workspace": session_workspace}
    for_servers = {"--start": start, "--as-of": as_of, "--token": token, "--token-file": token_file}
    misplaced = (
        {**for_files, "--state-limit": state_limit}
        if url
        else for_servers | {"--ca-file": ca_file, "--principal": team}
    )
    for name in (name for name, flag in misplaced.items() if flag is not None):
        raise refusal(f"{name} is for files; a server has its own settings" if url else f"{name} needs --url")
    if url:
        from tailwatch.cli.commands.remote_query import queries_of, run_on_server, when_of
        from tailwatch.cli.support.remote import connected

        when, asked = when_of(start, until, as_of), queries_of(query, query_file, param, subscriptions)
        with connected(url, token, token_file, ca_file, wants_json(format), team) as client:
            run_on_server(client, asked, when, wants_json(format))
        return
    from tailwatch.cli.commands.query import configured, declared_sources, one_query, run_query

    end = None if until is None else options.time_flag("--until", until)
    if subscriptions is None:
        limits = Limits(state_entries=state_limit) if state_limit else DEFAULT_LIMITS
        chosen = one_query(
            options.query_text(query, query_file), options.parameters(param), policy, principal, limits
        )
    else:
        chosen = configured(subscriptions, policy)
    declared = declared_sources(sources, subscriptions, source)
    raise typer.Exit(run_query(files or (), chosen, end, session_workspace, wants_json(format), declared))


@app.command()
def explain(
    query: QueryText = None,
    query_file: QueryFile = None,
    plan: Annotated[Path | None, typer.Option(metavar="FILE", help="Read the query as a JSON plan.")] = None,
    param: Params = None,
    policy: PolicyFile = None,
    principal: AsPrincipal = None,
    format: ReportAs = None,
) -> None:
    """Check a query, and print its stages, the indexes that serve them, and the bound on its state.

    Example: tailwatch explain --query 'from events | window 5m | summarize count() as n'
    """
    from tailwatch.cli.commands.explain import explain_plan, explain_text, print_explanation

    if sum(flag is not None for flag in (query, query_file, plan)) != 1:
        raise refusal("give one of --query, --query-file and --plan")
    parameters, grants = options.parameters(param), options.grants_of(policy, principal)
    if plan is None:
        explanation = explain_text(options.query_text(query, query_file), parameters, grants)
    else:
        explanation = explain_plan(plan, parameters, grants)
    raise typer.Exit(print_explanation(explanation, wants_json(format)))


@app.command("test")
def rule_tests(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Test files, in TOML.")],
    format: Annotated[ReportFormat, typer.Option(help="Print a diff as text, or JSON.")] = ReportFormat.text,
) -> None:
    """Check subscriptions against sample events and expected deliveries.

    It exits with 1 if a test fails, and with 2 if a file is refused.

    Example: tailwatch test tailwatch.test.toml
    """
    from tailwatch.cli.commands.rule_tests import run_tests

    raise typer.Exit(run_tests(files, in_json=format is ReportFormat.json))


@app.command()
def generate(
    events: Annotated[
        int | None,
        typer.Option(min=0, help="Write this many records, ending now. By default, write live records."),
    ] = None,
    output: Annotated[
        str,
        typer.Option("--output", "-o", metavar="FILE", help="Write to this file, gzipped if it ends in .gz."),
    ] = "-",
    brokers: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Write to a topic instead.")
    ] = None,
    config: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write to this configuration's first source topic instead."),
    ] = None,
    topic: Annotated[str | None, typer.Option(help="The topic. By default, Kessel's outbox topic.")] = None,
    partitions: Annotated[
        int, typer.Option(min=1, help="The number of partitions in the dump, or in a new topic.")
    ] = 1,
    rate: Annotated[float, typer.Option(help="Records a second.")] = 20.0,
    resources: Annotated[int, typer.Option(min=1, help="The size near which the fleet settles.")] = 300,
    workspaces: Annotated[
        int | None,
        typer.Option(min=1, help="The number of workspaces. By default, five with readable names."),
    ] = None,
    broken: Annotated[float, typer.Option(min=0, max=0.9, help="The share of unreadable records.")] = 0.0,
    start: Annotated[str | None, typer.Option(metavar="TIME", help="The time of the first record.")] = None,
    seed: Annotated[int | None, typer.Option(help="With --start, gives the same records every time.")] = None,
) -> None:
    """Make lifelike Kessel traffic in the real wire form, as a kcat dump or on a topic.

    Example: tailwatch generate --events 100000 --output events.jsonl.gz
    """
    from tailwatch.cli.commands.generate import Destination, run_generate

    first = None if start is None else options.time_flag("--start", start)
    shape = {"partitions": partitions, "resources": resources, "workspaces": workspaces, "broken": broken}
    run_generate(Destination(output, brokers, config, topic), events, rate, first, seed, shape)
