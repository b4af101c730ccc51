"""`tailwatch status`."""

from enum import StrEnum
from typing import Annotated

import typer

from tailwatch.cli.errors import fail
from tailwatch.cli.support.options import CaFile, TokenFile, TokenText, Urls, wants_json

app = typer.Typer(rich_markup_mode=None)
_UNWELL = 1


class StatusFormat(StrEnum):
    """The values of `--format`."""

    json = "json"
    table = "table"


@app.command()
def status(
    url: Urls,
    token: TokenText = None,
    token_file: TokenFile = None,
    ca_file: CaFile = None,
    format: Annotated[StatusFormat | None, typer.Option(help="By default, a table on a terminal.")] = None,
) -> None:
    """Say how the whole installation is doing. Exits with 1 if it is unwell, and 3 if no server answers.

    Example: tailwatch status --url http://127.0.0.1:8470
    """
    import json

    from tailwatch.cli.support.credentials import token_from
    from tailwatch.cli.support.remote import as_own, status_of
    from tailwatch.client import ApiError
    from tailwatch.client.status import read_status

    as_json = wants_json(format)
    try:
        installation = read_status(url, token_from(token, token_file), ca_file=ca_file)
    except ApiError as error:
        fail(as_own(error), status_of(error), as_json)
    if as_json:
        print(json.dumps(installation))
    else:
        from tailwatch.cli.printing.status_table import print_status

        print_status(installation)
    if not installation["well"]:
        raise SystemExit(_UNWELL)
