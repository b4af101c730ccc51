"""Flags that several commands share, and how their values are read."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from tailwatch.pipeline.access.grants import EVERYTHING, Grants
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.basics.times import parse_time

DEFAULT_CONFIG = Path("tailwatch.toml")


class RowFormat(StrEnum):
    """The values of --format for a command that prints rows."""

    jsonl = "jsonl"
    table = "table"


class ReportFormat(StrEnum):
    """The values of --format for a command that prints one report."""

    text = "text"
    json = "json"


def _configuration(context: typer.Context, path: Path) -> Path:
    if path == DEFAULT_CONFIG and not (context.resilient_parsing or path.exists()):
        raise refusal(f"there is no {path} here; `tailwatch init` writes one, and --config names another")
    return path


RowsAs = Annotated[
    RowFormat | None, typer.Option(help="By default, table on a terminal, and otherwise jsonl.")
]
ReportAs = Annotated[
    ReportFormat | None, typer.Option(help="By default, text on a terminal, and otherwise json.")
]
SessionWorkspace = Annotated[
    str | None, typer.Option(metavar="NAME", help="The workspace of agent sessions that name none.")
]
QueryText = Annotated[str | None, typer.Option("--query", "-q", metavar="TEXT", help="The query.")]
QueryFile = Annotated[Path | None, typer.Option(metavar="FILE", help="Read the query from a file.")]
Params = Annotated[
    list[str] | None,
    typer.Option(
        "--param",
        metavar="NAME=VALUE",
        help="The value of $NAME: JSON, a timestamp, a duration, or else a string. Repeatable.",
    ),
]
PolicyFile = Annotated[
    Path | None, typer.Option("--policy", metavar="FILE", help="Apply this policy's grants.")
]
AsPrincipal = Annotated[str | None, typer.Option("--as", metavar="PRINCIPAL", help="Run as this principal.")]
ConfigFile = Annotated[
    Path, typer.Option("--config", "-c", metavar="FILE", callback=_configuration, help="The configuration.")
]
Urls = Annotated[list[str], typer.Option("--url", metavar="URL", help="The server. Repeat it to fail over.")]
TokenText = Annotated[
    str | None, typer.Option(metavar="TEXT", help="The bearer token. By default, $TAILWATCH_TOKEN.")
]
TokenFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Read the token from this file, again for each request.")
]
ForPrincipal = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Act for this team of yours. An operator may name any owner."),
]
CaFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Trust only these certificate authorities.")
]


def refusal(message: str) -> TailwatchError:
    return TailwatchError("invalid_parameter", message)


def wants_json(format: str | None) -> bool:
    return format not in ("table", "text") if format else not sys.stdout.isatty()


def text_flag(name: str, text: str) -> str:
    try:
        return _as_utf_8(text)
    except UnicodeError:
        raise refusal(f"{name} is not UTF-8 text") from None


def _as_utf_8(text: str) -> str:
    """In the C locale, Python may pass on the bytes of an argument undecoded."""
    return text.encode(errors="surrogateescape").decode()


def query_text(text: str | None, file: Path | None) -> str:
    from tailwatch.config.text import read_text

    if (text is None) == (file is None):
        raise refusal("give one of --query and --query-file")
    if file:
        return read_text(file, "query file")
    with suppress(UnicodeError):  # the query's parser reports the bad character, with its place
        return _as_utf_8(text or "")
    return text or ""


def parameters(flags: Sequence[str] | None) -> dict[str, Any]:
    from tailwatch.pipeline.language.expressions.parameters import from_command_line

    given = {}
    for name, value in named_values("--param", "VALUE", flags or ()):
        if name in given:
            raise refusal(f"--param {name} is given twice")
        given[name] = from_command_line(value)
    return given


def named_values(flag: str, what: str, given: Iterable[str]) -> Iterator[tuple[str, str]]:
    for each in given:
        name, equals, value = text_flag(f"a {flag}", each).partition("=")
        name = name.strip().removeprefix("$")
        if not (name and equals):
            raise refusal(f"{flag} takes NAME={what}")
        yield name, value


def time_flag(name: str, text: str) -> int:
    time = parse_time(text)
    if time is None:
        raise refusal(f"{name} takes a timestamp with a time and a zone, such as 2026-05-14T15:30:00Z")
    return time


def grants_of(policy: Path | None, principal: str | None) -> Grants:
    if policy is None and principal is None:
        return EVERYTHING
    if policy is None or principal is None:
        raise refusal("--policy and --as go together")
    from tailwatch.config.policy import Policy

    return Policy.load(policy).grants(text_flag("--as", principal))
