"""The `[upgrade]` table."""

from pydantic import field_validator

from tailwatch.config.document import Table
from tailwatch.config.kinds import Duration, Positive
from tailwatch.pipeline.log.entries import FORMAT


class Upgrade(Table):
    """A guard against moving to a newer stored format by accident."""

    format: Positive | None = None
    """The newest stored format to allow. A release that writes a newer one refuses to start."""
    settle: Duration | None = None
    """It has no effect, since all workers are stopped for a new format."""

    @field_validator("format")
    @classmethod
    def _allows_this_release(cls, allowed: int | None) -> int | None:
        if allowed is not None and allowed < FORMAT:
            raise ValueError(
                f"this release writes only format {FORMAT}, which earlier releases cannot read; "
                f"to upgrade, stop all workers, then remove this key or set it to {FORMAT}"
            )
        return allowed
