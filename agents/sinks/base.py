"""What every sink is given, and must do."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from pipeline.access import Grants


class Origin(NamedTuple):
    """What a delivery was made from."""

    key: str
    incarnation: str
    grants: Grants
    causes: Sequence[str]
    needs: Grants
    """What another principal would have to see for the delivery to tell it nothing hidden."""


class Outgoing(NamedTuple):
    subscription: str
    kind: str
    written_at: int
    delivery: bytes
    """As JSON."""
    principal: str | None = None
    origin: Origin | None = None
    """Only for a sink that makes insights."""


class SinkError(Exception):
    """Its text is shown to subscribers, so it holds no address or secret."""

    def __init__(self, cause: str, retry_after: float = 0) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


class UnacceptableError(SinkError):
    """The receiver will never take these, so they are parked at once."""


class TooLargeError(UnacceptableError):
    pass


class Sink(Protocol):
    wants_late: bool

    async def send(self, outgoing: Sequence[Outgoing]) -> None:
        """Return once all are safely there, in order. After an exception they are all offered again."""

    async def close(self) -> None: ...
