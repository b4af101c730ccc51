"""What every sink is given, and must do."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from tailwatch.agents.sinks.limiter import Limiter
from tailwatch.agents.sinks.retries import Retries
from tailwatch.config.sinks import SinkSettings
from tailwatch.pipeline.log.alerts import Alerting
from tailwatch.tables.shards.sink_ledger import Outgoing


class SinkError(Exception):
    """Its text is shown to subscribers, so it holds no address or secret."""

    is_down = False
    """Whether no other delivery would have fared better."""

    def __init__(self, cause: str, retry_after: float = 0) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


class DownError(SinkError):
    """The receiver cannot be reached, or is taking no requests for now."""

    is_down = True


class UnacceptableError(SinkError):
    """The receiver will never take these, so they are parked at once."""


class RefusedForGoodError(UnacceptableError):
    """The receiver has said that there is no use in ever trying again."""


class UnansweredError(SinkError):
    """The request went out, so it may have arrived."""


class TooLargeError(UnacceptableError):
    pass


class Sink(ABC):
    at_once = 1_000_000
    """The most deliveries in one `send`."""
    is_stream = True
    """Whether a program reads it as a stream of deliveries. Any other sink gets only alerts."""
    is_for_people = False
    """Then a change to a row that was left out of a snapshot is left out too."""
    takes_partial_rows = False
    needs_restore_notice = False
    """Whether its receiver may keep an alert for ever, and can be told which are left after a restore."""
    has_chats = has_pagers = False
    """Whether it has services that get a burst as one digest, and others beside them that get each alert."""
    takes_updates = True
    resend: int | None = None
    """How often it needs to hear again of each alert that is firing."""

    def __init__(self, settings: SinkSettings) -> None:
        self.settings = settings
        self.retries = Retries(settings.max_backoff)
        self.limiter = Limiter(self.retries, one_at_a_time=self.is_stream)
        self.base_url: Callable[[], str | None] = lambda: None
        """Where people reach the console. The host sets it."""
        self.refusal: str | None = None
        """Why some recipients did not get the last message, though others did. It holds no address."""

    def takes_snapshot(self, asked: Alerting | None) -> bool:
        """Whether it is told of what was in a view before it began to follow it."""
        return asked is None or asked.snapshot

    @abstractmethod
    async def send(self, outgoing: Sequence[Outgoing]) -> None:
        """Return once all are safely there, in order. After an exception they are all offered again.

        Unless the sink is a stream, calls for different subscriptions may overlap.
        """

    async def close(self) -> None:
        self.limiter.abandon()
