"""`GET /v1/status`."""

import os
from collections.abc import Sequence

from tailwatch.client.errors import ApiError, foreign
from tailwatch.client.transport import Request, Token, Transport
from tailwatch.models.base import Json

_TIMEOUT_SECONDS = 15


def read_status(
    url: str | Sequence[str], token: Token, *, ca_file: str | os.PathLike[str] | None = None
) -> Json:
    """The status from the first server that answers.

    There are no retries, since an outage is an answer too.
    """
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
