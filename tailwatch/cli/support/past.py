"""Read the flags that name a time in the past."""

from tailwatch.cli.support.options import refusal
from tailwatch.pipeline.basics.times import parse_duration, parse_time
from tailwatch.runtime.clock import wall_clock


def past_flag(name: str, text: str | None) -> int | None:
    """A timestamp, or a duration that says how long ago. No flag and `now` both give None."""
    if text is None or text == "now":
        return None
    if (ago := parse_duration(text)) is not None:
        return max(wall_clock() - ago, 0)
    if (time := parse_time(text)) is None:
        raise refusal(
            f"{name} takes a timestamp such as 2026-05-14T15:30:00Z, a time ago such as 90m, or now"
        )
    return time
