"""The dead-letter routes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tailwatch.client.transport import Request, Transport, encode
from tailwatch.models.records import DeadLetter, DeadLetterPage, Resubmitted
from tailwatch.pipeline.sequencing.resubmission import Outcome


class DeadLetters:
    """Lists and resubmits dead letters, as `Client.dead_letters`.

    A record that is resubmitted twice makes one event, so every request may be retried.
    """

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def pages(self, filters: Mapping[str, Any], records: bool = False) -> Iterator[list[DeadLetter]]:
        start: int | None = 0
        while start is not None:
            body = encode({**filters, "start": start, "limit": 500, "records": records})
            page = self._transport.call(Request("POST", "/v1/dead-letters/search", body), DeadLetterPage)
            yield page.letters
            start = page.next

    def replay(self, ids: Sequence[int], force: bool = False) -> list[Outcome]:
        request = Request("POST", "/v1/dead-letters/replay", encode({"ids": ids, "force": force}))
        return self._transport.call(request, Resubmitted).outcomes

    def replay_mended(self, dump: bytes, force: bool = False) -> list[Outcome]:
        path = f"/v1/dead-letters/mended?force={str(force).lower()}"
        return self._transport.call(Request("POST", path, dump, "application/x-ndjson"), Resubmitted).outcomes
