"""What every sink is given, and must do."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import msgspec

from agents.config.sinks import SinkSettings
from agents.sinks.retries import Retries
from tables.sink_ledger import Outgoing


class SinkError(Exception):
    """Its text is shown to subscribers, so it holds no address or secret."""

    def __init__(self, cause: str, retry_after: float = 0) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


class UnacceptableError(SinkError):
    """The receiver will never take these, so they are parked at once."""


class TooLargeError(UnacceptableError):
    pass


class Sink(ABC):
    at_once = 1_000_000
    """The most deliveries in one `send`."""
    is_stream = True
    """Whether its reader takes the deliveries as they are. Any other hears an alert end only if it fired."""
    is_for_people = False
    """Then a change to what was there before the subscription began is history too."""
    takes_updates = True
    resend: int | None = None
    """How often it needs to hear again of each alert that is firing."""

    def __init__(self, settings: SinkSettings) -> None:
        self.settings = settings
        self.retries = Retries(settings.max_backoff)

    @abstractmethod
    async def send(self, outgoing: Sequence[Outgoing]) -> None:
        """Return once all are safely there, in order. After an exception they are all offered again."""

    async def close(self) -> None:
        self.retries.abandon()


def as_json(outgoing: Outgoing) -> bytes:
    """The delivery as it is stored, and its alert if it has one."""
    delivery = bytes(outgoing.delivery)
    if outgoing.alert is None:
        return delivery
    return b'%b,"alert":%b}' % (delivery[:-1], msgspec.json.encode(outgoing.alert))
