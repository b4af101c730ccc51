"""`GET /v1/status`."""

import os
from collections.abc import Sequence

from tailwatch.client.connection import Request
from tailwatch.client.errors import ApiError, foreign
from tailwatch.client.results import Json
from tailwatch.client.transport import Token, Transport

_TIMEOUT_SECONDS = 15


def read_status(
    url: str | Sequence[str], token: Token, *, ca_file: str | os.PathLike[str] | None = None
) -> Json:
    """From the first server that answers. Each is asked once: that none answers is news too."""
    failure = ApiError("invalid_parameter", "give at least one URL")
    for each in [url] if isinstance(url, str) else url:
        try:
            transport = Transport([each], token, ca_file, _TIMEOUT_SECONDS, 0, None)
            status = transport.call_once(Request("GET", "/v1/status"), Json)
        except ApiError as error:
            if not error.retryable:
                raise
            failure = error
        else:
            if "well" not in status:
                raise foreign(each, "it sent no status")
            return status
    raise failure
