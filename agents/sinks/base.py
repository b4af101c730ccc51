"""What every sink is given, and must do."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol


class Outgoing(NamedTuple):
    subscription: str
    kind: str
    written_at: int
    delivery: bytes
    """As JSON."""
    principal: str | None = None


class Sink(Protocol):
    wants_late: bool

    async def send(self, outgoing: Sequence[Outgoing]) -> None:
        """Return once all are safely there, in order. After an exception they are all offered again."""

    async def close(self) -> None: ...
