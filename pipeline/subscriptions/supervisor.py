"""What a shard asks its host about the subscriptions that it runs."""

from typing import Literal

from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.log.entries import Definition

Step = Literal["compiling", "starting", "snapshot", "entry", "timers", "storing"]


class Supervisor:
    """The default supervisor, which lets every subscription run and every exception pass. Hosts extend it."""

    is_careful = False
    """Whether the last process died, so that all calls to subscriptions should be made where it sees them."""
    is_thorough = False
    """Whether each subscription must try its own conditions, which an index would try for many at once."""

    @property
    def version(self) -> int:
        """A number that changes whenever `objection` may have a new answer."""
        return 0

    def objection(self, definition: Definition) -> TailwatchError | None:
        """Return the reason why this subscription must stop, or None if it may run."""
        return None

    def enter(self, definition: Definition, step: Step, position: int) -> None:
        """Called before each call to a subscription. The call before it has returned."""

    def leave(self) -> None:
        """Called after the last of a series of calls, when no subscription is running."""

    def contain(self, definition: Definition, error: Exception) -> TailwatchError:
        """Return the reason to stop the subscription that raised this error, or raise the error again."""
        raise error
