"""The dead-letter routes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec import Struct

from tailwatch.client.connection import Request, encode
from tailwatch.client.transport import Transport
from tailwatch.pipeline.sequencing.resubmission import Outcome


class DeadLetter(Struct, rename="camel", omit_defaults=True):
    id: int
    rejected_at: str
    cause: str
    place: str
    size: int
    truncated: bool
    gap: bool
    record: bytes | None = None


class _Page(Struct):
    letters: list[DeadLetter]
    next: int | None


class _Replayed(Struct):
    outcomes: list[Outcome]


class DeadLetters:
    """A replay that is sent twice makes one event, so every request may be tried again."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def pages(self, filters: Mapping[str, Any], records: bool = False) -> Iterator[list[DeadLetter]]:
        start: int | None = 0
        while start is not None:
            body = encode({**filters, "start": start, "limit": 500, "records": records})
            page = self._transport.call(Request("POST", "/v1/dead-letters/search", body), _Page)
            yield page.letters
            start = page.next

    def replay(self, ids: Sequence[int], force: bool = False) -> list[Outcome]:
        request = Request("POST", "/v1/dead-letters/replay", encode({"ids": ids, "force": force}))
        return self._transport.call(request, _Replayed).outcomes

    def replay_mended(self, dump: bytes, force: bool = False) -> list[Outcome]:
        path = f"/v1/dead-letters/mended?force={str(force).lower()}"
        return self._transport.call(Request("POST", path, dump, "application/x-ndjson"), _Replayed).outcomes
