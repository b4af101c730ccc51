"""The interface that every kind of sink implements, and the errors that it may raise."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from tailwatch.agents.sinks.limiter import Limiter
from tailwatch.agents.sinks.retries import Retries
from tailwatch.config.sinks import SinkSettings
from tailwatch.pipeline.log.alerts import Alerting
from tailwatch.tables.shards.sink_ledger import Fate, Outgoing

PassedOver = Sequence[tuple[Outgoing, Fate]]
"""The messages that a sink made nothing of, each with the reason."""


class SinkError(Exception):
    """A send failed, and will be retried. Subscribers see the text, so it holds no address or secret."""

    is_down = False
    """Whether the failure is the receiver's, so that any other delivery would have failed too."""

    def __init__(self, cause: str, retry_after: float = 0) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


class DownError(SinkError):
    """The receiver cannot be reached, or is taking no requests for now."""

    is_down = True


class UnacceptableError(SinkError):
    """The receiver will never accept these messages, so they are parked without a retry."""


class RefusedForGoodError(UnacceptableError):
    """The refusal is final, so the sink is not even offered the alert's later state."""


class UnansweredError(SinkError):
    """The request went out but was not confirmed, so it may have arrived."""


class TooLargeError(UnacceptableError):
    """The receiver refused the message because of its size."""


class Sink(ABC):
    """A destination for deliveries. All shards of a process share one instance."""

    at_once = 1_000_000
    """The most messages in one call of `send`."""
    is_stream = True
    """Whether a program reads it as a stream of deliveries. Any other sink gets only alerts."""
    is_for_people = False
    """Whether people read it. If they are not sent a snapshot, they get no updates of its rows either."""
    takes_partial_rows = False
    needs_restore_notice = False
    """Whether its receiver may keep alerts for ever, and so needs a list of them after a restore."""
    has_chats = has_pagers = False
    """Whether it has chats, which get a burst as one digest, and pagers, which get each alert."""
    takes_updates = True
    follows_alerts = False
    """Whether each message must say which delivery its alert fired with, in `Outgoing.fired_by`."""
    resend: int | None = None
    """The milliseconds after which each firing alert must be sent again, if its receiver needs that."""

    def __init__(self, settings: SinkSettings) -> None:
        self.settings = settings
        self.retries = Retries(settings.max_backoff)
        self.limiter = Limiter(self.retries, one_at_a_time=self.is_stream)
        self.base_url: Callable[[], str | None] = lambda: None
        """Where people reach the console. The host sets it."""
        self.refusal: str | None = None
        """Why some recipients did not get the last message, though others did. It holds no address."""

    def takes_snapshot(self, asked: Alerting | None) -> bool:
        """Whether the sink is sent the rows that a view already held when the sink began to follow it."""
        return asked is None or asked.snapshot

    @abstractmethod
    async def send(self, outgoing: Sequence[Outgoing]) -> PassedOver | None:
        """Return once the receiver has all the messages, in order. After an exception, all are offered again.

        Unless the sink is a stream, calls for different subscriptions may overlap.
        """

    async def close(self) -> None:
        self.limiter.abandon()
