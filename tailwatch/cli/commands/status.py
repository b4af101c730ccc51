"""`tailwatch status`: ask a server how the installation is doing."""

import json
from pathlib import Path

from tailwatch.cli.errors import fail
from tailwatch.cli.support.credentials import token_from
from tailwatch.cli.support.remote import as_own, status_of
from tailwatch.client import ApiError
from tailwatch.client.status import read_status

_UNWELL = 1


def run_status(
    url: list[str], token: str | None, token_file: Path | None, ca_file: Path | None, as_json: bool
) -> int:
    try:
        installation = read_status(url, token_from(token, token_file), ca_file=ca_file)
    except ApiError as error:
        fail(as_own(error), status_of(error), as_json)
    if as_json:
        print(json.dumps(installation))
    else:
        from tailwatch.cli.printing.status_table import print_status

        print_status(installation)
    return 0 if installation["well"] else _UNWELL
