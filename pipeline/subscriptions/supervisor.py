"""What a shard asks its host about the subscriptions that it runs."""

from typing import Literal

from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.log.entries import Definition

Step = Literal["compiling", "starting", "snapshot", "entry", "timers", "storing"]


class Supervisor:
    """This one lets every subscription run, and every exception pass. A host has one that does more."""

    is_careful = False
    """Whether it wants to be told of each call to a subscription, by `enter` and `leave`."""
    is_thorough = False
    """Whether each subscription must try its own conditions, which an index would try for many at once."""

    @property
    def version(self) -> int:
        """It changes when `objection` may have a new answer."""
        return 0

    def objection(self, definition: Definition) -> TailwatchError | None:
        """Why this subscription must not run any more, if it must not."""
        return None

    def enter(self, definition: Definition, step: Step, position: int) -> None:
        """The subscription is about to run, and the one before it has returned."""

    def leave(self) -> None:
        """No subscription is running."""

    def contain(self, definition: Definition, error: Exception) -> TailwatchError:
        """Gives the reason to stop the subscription that raised this, or raises it again."""
        raise error
