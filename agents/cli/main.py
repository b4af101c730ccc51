"""The commands and their flags."""

import gc
import io
import os
import sys
from enum import StrEnum
from itertools import pairwise
from pathlib import Path
from typing import Annotated

import typer

from agents.cli import insights, mcp, options, parked, recovery, resume, rule_tests, seed, status, topics
from agents.cli.errors import FAILED, REFUSED, fail
from agents.cli.options import AsPrincipal, ConfigFile, Params, PolicyFile, QueryFile, QueryText, refusal
from pipeline.errors import TailwatchError
from pipeline.language.limits import DEFAULT_LIMITS, Limits
from tables.formats import StorageError

app = typer.Typer(
    help="Live, access-controlled subscriptions over Project Kessel's inventory changes.",
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.add_typer(insights.app, name="insights")
app.add_typer(resume.app, name="resume")
for module in (parked, recovery, rule_tests, seed, status, topics):
    app.add_typer(module.app)


class RowFormat(StrEnum):
    jsonl = "jsonl"
    table = "table"


class ReportFormat(StrEnum):
    text = "text"
    json = "json"


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"tailwatch {version('tailwatch')}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
def demo(
    events: Annotated[int | None, typer.Option(min=0, help="Stop after this many records.")] = None,
    seed: Annotated[int, typer.Option(help="Another seed gives another fleet.")] = 0,
) -> None:
    """Show alerts for two principals on generated Kessel traffic, with nothing else to start.

    Example: tailwatch demo --events 2000
    """
    from agents.cli.demo import run_demo

    run_demo(events, seed)


@app.command()
def query(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Event files; - is stdin.")],
    query: QueryText = None,
    query_file: QueryFile = None,
    param: Params = None,
    policy: PolicyFile = None,
    principal: AsPrincipal = None,
    subscriptions: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Run every subscription of a configuration, in one pass."),
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="TIME", help="After the last record, move the clock to this time.")
    ] = None,
    session_workspace: Annotated[
        str | None, typer.Option(metavar="NAME", help="The workspace of agent sessions that name none.")
    ] = None,
    state_limit: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Stop the query at this many state entries.")
    ] = None,
    format: Annotated[RowFormat | None, typer.Option(help="By default, a table on a terminal.")] = None,
) -> None:
    """Backtest: run a subscription over files, and print its deliveries.

    Example: tailwatch query events.jsonl --query 'from events | where event.operation = "deleted"'
    """
    from agents.cli.query import configured, one_query, run_query

    end = None if until is None else options.time_flag("--until", until)
    if subscriptions is None:
        limits = Limits(state_entries=state_limit) if state_limit else DEFAULT_LIMITS
        chosen = one_query(
            options.query_text(query, query_file), options.parameters(param), policy, principal, limits
        )
    elif any(flag is not None for flag in (query, query_file, param, principal, state_limit)):
        raise refusal(
            "--subscriptions takes the place of --query, --query-file, --param, --as and --state-limit"
        )
    else:
        chosen = configured(subscriptions, policy)
    raise typer.Exit(run_query(files, chosen, end, session_workspace, _wants_json()))


@app.command()
def explain(
    query: QueryText = None,
    query_file: QueryFile = None,
    plan: Annotated[Path | None, typer.Option(metavar="FILE", help="Read the query as a JSON plan.")] = None,
    param: Params = None,
    policy: PolicyFile = None,
    principal: AsPrincipal = None,
    format: Annotated[ReportFormat | None, typer.Option(help="By default, text on a terminal.")] = None,
) -> None:
    """Check a query, and print its stages, the indexes that serve them, and the bound on its state.

    Example: tailwatch explain --query 'from events | window 5m | summarize count() as n'
    """
    from agents.cli.explain import explain_plan, explain_text, print_explanation

    if sum(flag is not None for flag in (query, query_file, plan)) != 1:
        raise refusal("give one of --query, --query-file and --plan")
    parameters, grants = options.parameters(param), options.grants_of(policy, principal)
    if plan is None:
        explanation = explain_text(options.query_text(query, query_file), parameters, grants)
    else:
        explanation = explain_plan(plan, parameters, grants)
    raise typer.Exit(print_explanation(explanation, _wants_json()))


@app.command()
def check(config: ConfigFile) -> None:
    """Validate a configuration, its policy, and every subscription in it.

    Example: tailwatch check --config tailwatch.toml
    """
    from agents.cli.check import run_check

    run_check(config)


@app.command()
def worker(config: ConfigFile) -> None:
    """Run the Faust worker: read Kessel's outbox topic, and send alerts to the sinks.

    Example: tailwatch worker --config tailwatch.toml
    """
    from agents.cli.worker import run_worker

    run_worker(config)


@app.command()
def serve(
    config: ConfigFile,
    files: Annotated[
        list[str] | None, typer.Argument(metavar="[FILE]...", help="Event files to read first.")
    ] = None,
) -> None:
    """Run the whole product without Kafka. Events come from files, or from POST /v1/events.

    Example: tailwatch serve --config tailwatch.toml events.jsonl
    """
    from agents.cli.serve import run_serve

    run_serve(config, files or [])


@app.command()
def subscribe(
    url: Annotated[
        list[str], typer.Option("--url", metavar="URL", help="The server. Repeat it to fail over.")
    ],
    query: QueryText = None,
    query_file: QueryFile = None,
    param: Params = None,
    secret_param: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="Like --param, but never shown or logged.")
    ] = None,
    secret_param_env: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VARIABLE", help="The same, from a variable.")
    ] = None,
    secret_param_file: Annotated[
        list[str] | None, typer.Option(metavar="NAME=FILE", help="The same, from a file.")
    ] = None,
    token: Annotated[str | None, typer.Option(metavar="TEXT", help="By default, $TAILWATCH_TOKEN.")] = None,
    token_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Read the token from here, for each request.")
    ] = None,
    name: Annotated[
        str | None,
        typer.Option("--name", metavar="NAME", help="Read this durable subscription; with a query, put it."),
    ] = None,
    start: Annotated[
        str | None, typer.Option(metavar="WHEN", help="earliest (the default), now, or a timestamp.")
    ] = None,
    cursor: Annotated[str | None, typer.Option(metavar="TEXT", help="Resume after this cursor.")] = None,
    cursor_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Resume from this file, and keep it up to date.")
    ] = None,
    ca_file: Annotated[Path | None, typer.Option(metavar="FILE", help="Trust only these, for TLS.")] = None,
    follow: Annotated[bool, typer.Option(help="Go on with the tail, or end after the replay.")] = True,
    format: Annotated[RowFormat | None, typer.Option(help="By default, a table on a terminal.")] = None,
) -> None:
    """Replay a subscription from a server, then tail it. It reconnects by cursor.

    Example: tailwatch subscribe --url http://127.0.0.1:8470 --query 'from resources'
    """
    from agents.cli.credentials import secret_parameters, token_from
    from agents.cli.subscribe import Wanted, run_subscribe

    only_reads = name is not None and query is None and query_file is None
    wanted = Wanted(
        None if only_reads else options.query_text(query, query_file),
        options.parameters(param),
        secret_parameters(secret_param or (), secret_param_env or (), secret_param_file or ()),
        name and options.text_flag("--name", name),
        start,
        cursor,
        follow,
    )
    bearer = token_from(token, token_file)
    raise typer.Exit(run_subscribe(url, bearer, ca_file, wanted, cursor_file, _wants_json()))


@app.command()
def generate(
    events: Annotated[
        int | None, typer.Option(min=0, help="Write this many, ending now. Else go on, live.")
    ] = None,
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FILE", help="Gzipped if it ends in .gz.")
    ] = "-",
    brokers: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Write to a topic instead.")
    ] = None,
    config: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write to this configuration's first source topic instead."),
    ] = None,
    topic: Annotated[str | None, typer.Option(help="By default, Kessel's outbox topic.")] = None,
    partitions: Annotated[
        int, typer.Option(min=1, help="Of the dump, or of a topic that is not there yet.")
    ] = 1,
    rate: Annotated[float, typer.Option(help="Records a second.")] = 20.0,
    resources: Annotated[int, typer.Option(min=1, help="The size near which the fleet settles.")] = 300,
    workspaces: Annotated[
        int | None, typer.Option(min=1, help="By default, five with readable names.")
    ] = None,
    broken: Annotated[float, typer.Option(min=0, max=0.9, help="The share of unreadable records.")] = 0.0,
    start: Annotated[str | None, typer.Option(metavar="TIME", help="The time of the first record.")] = None,
    seed: Annotated[int | None, typer.Option(help="With --start, gives the same records every time.")] = None,
) -> None:
    """Make lifelike Kessel traffic in the real wire form, as a kcat dump or on a topic.

    Example: tailwatch generate --events 100000 --output events.jsonl.gz
    """
    from agents.cli.generate import Destination, run_generate

    first = None if start is None else options.time_flag("--start", start)
    shape = {"partitions": partitions, "resources": resources, "workspaces": workspaces, "broken": broken}
    run_generate(Destination(output, brokers, config, topic), events, rate, first, seed, shape)


app.command()(mcp.mcp)


def _wants_json() -> bool:
    """Read from the raw flags, so that it also holds when the flags are what is refused."""
    flags = [
        part for flag in sys.argv for part in (flag.split("=", 1) if flag.startswith("--format=") else [flag])
    ]
    chosen = [value for flag, value in pairwise(flags) if flag == "--format"]
    return chosen[-1] not in ("table", "text") if chosen else not sys.stdout.isatty()


def main() -> None:
    # Batches make many short-lived containers and no cycles; the default threshold scans them over and over.
    gc.set_threshold(50_000, 20, 20)
    sys.stderr = sys.stderr or Path(os.devnull).open("w")  # noqa: SIM115
    if sys.stdout is None:
        fail(refusal("stdout is closed"), REFUSED, as_json=True)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        status = app(sys.argv[1:] or ["--help"], prog_name="tailwatch", standalone_mode=False)
    except TailwatchError as error:
        fail(error, REFUSED, _wants_json())
    except StorageError as error:
        fail(TailwatchError("index_unavailable", str(error)), FAILED, _wants_json())
    except typer.TyperException as error:
        fail(refusal(f"{error.format_message()} (see --help)"), REFUSED, _wants_json())
    except Exception as error:  # Python's own status, 1, would say that the run finished
        sys.excepthook(*sys.exc_info())
        message = f"Tailwatch itself failed, with {type(error).__name__}"
        fail(TailwatchError("internal_error", message), FAILED, _wants_json())
    sys.exit(status)
