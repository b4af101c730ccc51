"""The `[upgrade]` table."""

from agents.config.document import Table
from agents.config.kinds import Duration, Positive


class Upgrade(Table):
    format: Positive | None = None
    """The newest stored format to move to. While it is held down, the last release can be put back."""
    settle: Duration = "10m"  # type: ignore[assignment]
    """How long every worker must have been able to read a newer format before it is written."""
